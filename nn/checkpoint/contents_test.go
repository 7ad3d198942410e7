package checkpoint

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func readAll(t *testing.T, name string) any {
	t.Helper()
	c, err := ReadAll("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return c.Value
}

var one, two = Tensor{[]int{1}, []float32{-0.75}}, Tensor{[]int{2}, []float32{-0.75, -0.5}}

func TestNothingInAFileIsDropped(t *testing.T) {
	nested := Dict{
		"layers": Dict{0.0: two, 5.0: Dict{"deep": []any{one, nil}}},
		"labels": []any{0.0, 1.5, true, "two"},
		"array":  Tensor{[]int{2, 2}, []float32{-0.75, -0.5, -0.25, 0}},
		"words":  []any{"a", "bc"},
		"rate":   Tensor{[]int{}, []float32{0.25}},
		"lists":  Dict{"a": []any{one}},
		"ids":    inexact,
		"args":   Unread((&opaque{"argparse.Namespace"}).refusal().Error()),
	}
	for name, want := range map[string]any{"bare.pth": two, "nested.pth": nested, "nested5.pth": nested} {
		if got := readAll(t, name); !reflect.DeepEqual(got, want) {
			t.Errorf("%s holds %v", name, got)
		}
	}
	got := readAll(t, "kinds.npz").(Dict)
	want := Dict{"big": two, "names": []any{[]any{"é", ""}, []any{"ab", "c"}}, "raw": []any{"xy", "z"}, "dates": got["dates"].(Unread)}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the arrays are %v", got)
	}
	if _, err := ReadAll("testdata/loop.pth"); err == nil || !strings.Contains(err.Error(), "deep") {
		t.Errorf("a list inside itself gave %v", err)
	}
}

func TestACheckpointsWeightsAreAlsoAtTheTop(t *testing.T) {
	for name, key := range map[string]string{"model.pth": "model", "training.pth": "model_state_dict", "legacy.pth": "model_state_dict"} {
		got, want := readAll(t, name).(Dict), ramps()["plain"]
		if !reflect.DeepEqual(got["plain"], want) || !reflect.DeepEqual(got[key].(Dict)["plain"], want) || got["optimizer"] == nil && got["optimizer_state_dict"] == nil {
			t.Errorf("%s holds %v", name, got)
		}
	}
}

func TestSeveralDictionariesOfWeightsAreJoined(t *testing.T) {
	f, err := Read("testdata/parts.pth")
	if err != nil || !reflect.DeepEqual(f.Tensors, map[string]Tensor{"actor.w": two, "critic.w": one}) {
		t.Errorf("got %v, %v", f, err)
	}
}

func TestWrappersLeaveTheNames(t *testing.T) {
	for given, want := range map[string]string{
		"module.a.w module.b":                    "a.w b",
		"model._orig_mod.a.w model.b":            "a.w b",
		"a._checkpoint_wrapped_module.w b":       "a.w b",
		"a.w a.b":                                "a.b a.w",
		"actor.a.w critic.a.w":                   "actor.a.w critic.a.w",
		"module.c module.d":                      "module.c module.d",
		"_orig_mod.a.w _fsdp_wrapped_module.a.w": "_fsdp_wrapped_module.a.w _orig_mod.a.w",
	} {
		f := &File{Tensors: map[string]Tensor{}}
		for _, name := range strings.Fields(given) {
			f.Tensors[name] = one
		}
		f.Unwrap("a.w")
		if got := strings.Join(slices.Sorted(maps.Keys(f.Tensors)), " "); got != want {
			t.Errorf("%s became %s", given, got)
		}
	}
}
