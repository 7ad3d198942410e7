package language

import (
	"reflect"
	"testing"

	"loupe/nn"
	"loupe/nn/tensor"
)

func TestTextIsWrittenOnceForEachModelAndOptions(t *testing.T) {
	folder, prompts, written := t.TempDir(), [][]int{{1, 2}, {3}}, false
	o := GenerateOptions{Tokens: 4, Temperature: 1, Options: Options{Progress: func(int, int) { written = true }}}
	check := func(what string, m *Model, fresh bool) {
		want := tensor.Must(m.Generate(t.Context(), prompts, o))
		written = false
		if got := tensor.Must(m.GenerateOnce(t.Context(), folder, prompts, o)); written != fresh || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v; written: %t", what, got, want, written)
		}
	}
	m := small("llama")
	check("at first", m, true)
	check("again", small("llama"), false)
	o.Seed++
	check("another seed", m, true)
	m = m.View(m.Clone())
	m.Params()[0].Data[0]++
	check("other weights", m, true)
	o.Hooks = []nn.Hook{{Site: "hook_embed", Edit: nn.Zero(nil)}}
	check("under an edit", m, true)
	check("under it again", m, false)
	o.Hooks = []nn.Hook{{Site: "hook_embed", Func: func(string, *nn.Tensor) (*nn.Tensor, error) { return nil, nil }}}
	check("under a function", m, true)
	check("under it again", m, true)
}
