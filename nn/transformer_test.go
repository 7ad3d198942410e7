package nn

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
)

func oneBlock(family string, width int) *Model {
	return checked(NewTransformer(TransformerConfig{Family: family, Layers: 1, Heads: 2, Width: width, Context: 64, Vocabulary: 51}, 1))
}

func logitsOf(t *testing.T, m *Model) []float32 {
	return checked(m.Run(t.Context(), Tokens([][]int{{1, 2, 3, 4, 5}, {6, 7}}), RunOptions{})).Logits.Floats()
}

func TestTiedWeightsLoadAsInTransformers(t *testing.T) {
	const table = "transformer.wte.weight"
	m := oneBlock(GPT2, 16)
	plain := logitsOf(t, m)
	for name, c := range map[string]struct {
		factor   float32 // of the head over the table, and so of the logits
		headOnly bool
		extra    int
	}{"only the head": {1, true, 0}, "both, equal": {1, false, 0}, "both, unequal": {2, false, 51 * 16}} {
		dir := t.TempDir()
		path := filepath.Join(dir, "model.safetensors")
		f := checked(checkpoint.Read(checked(path, m.SaveTransformer(dir))))
		head := checkpoint.Tensor{Shape: f.Tensors[table].Shape}
		for _, v := range f.Tensors[table].Data {
			head.Data = append(head.Data, c.factor*v)
		}
		f.Tensors["lm_head.weight"] = head
		if c.headOnly {
			delete(f.Tensors, table)
		}
		got := checked(LoadTransformer(checked(dir, checkpoint.Write(path, f, false))))
		got = checked(LoadTransformer(checked(dir, got.SaveTransformer(dir))))
		if !slices.EqualFunc(logitsOf(t, got), plain, func(a, b float32) bool { return a == c.factor*b }) || got.NumParams() != m.NumParams()+c.extra {
			t.Errorf("%s: other logits, or %d weights", name, got.NumParams())
		}
		head.Data[5] = float32(math.Inf(1))
		if _, err := LoadTransformer(checked(dir, checkpoint.Write(path, f, false))); err == nil || !strings.Contains(err.Error(), "not finite") {
			t.Errorf("%s: an infinite weight gave %v", name, err)
		}
	}
}

// Its first runs read the weights as they lie, and later ones read them packed.
func TestEveryRunOfAModelGivesTheSameBits(t *testing.T) {
	for _, family := range []string{GPT2, NeoX} {
		m := oneBlock(family, 112) // the hidden layer has more than one run of terms
		m.Update(func(params []*Param) {
			for _, p := range params {
				for i := range p.Data {
					p.Data[i] += 0.01 * float32(i%7)
				}
			}
		})
		first := logitsOf(t, m)
		for run := range 12 {
			if !slices.Equal(logitsOf(t, m), first) {
				t.Fatalf("%s: run %d differs", family, run+2)
			}
		}
	}
}

func TestWhatKeysShareCostsNoPrecision(t *testing.T) {
	const site, pattern = "blocks.0.attn.hook_", "blocks.0.attn.hook_pattern"
	m, in := oneBlock(GPT2, 16), Tokens([][]int{{1, 2, 3}})
	run := func(keys []float32, more ...Hook) *Result {
		k := checked(tensor.From(keys, []string{"position"}, []int{3}))
		hooks := []Hook{{Site: site + "q", Edit: Zero(nil)}, {Site: site + "q", Edit: Add(tensor.Scalar(0.7), nil)}, {Site: site + "k", Edit: Zero(nil)}, {Site: site + "k", Edit: Add(k, nil)}}
		return checked(m.Run(t.Context(), in, RunOptions{Cache: []string{pattern}, Hooks: append(hooks, more...)}))
	}
	want, shifted := run([]float32{0, 0.5, -1}).Cache[pattern].Floats(), []float32{1e5, 1e5 + 0.5, 1e5 - 1}
	var score float32
	watch := Hook{Site: site + "attn_scores", Func: func(_ string, x *Tensor) (*Tensor, error) { score = x.Floats()[0]; return nil, nil }}
	for _, hooks := range [][]Hook{nil, {watch}} {
		if got := run(shifted, hooks...).Cache[pattern].Floats(); !slices.Equal(got, want) {
			t.Errorf("with %d hooks on the scores, the pattern is %v, not %v", len(hooks), got, want)
		}
	}
	if math.Abs(float64(score)/(0.7e5*math.Sqrt(8))-1) > 1e-6 {
		t.Errorf("a hook sees the score %v", score)
	}
	if got := run(shifted, Hook{Site: watch.Site, Edit: Zero(nil)}).Cache[pattern].Floats(); slices.Min(got) != slices.Max(got) {
		t.Errorf("equal scores give the pattern %v", got)
	}
}

func TestAWrappersPrefixIsTakenFromWeights(t *testing.T) {
	wrap := func(path string) {
		f, wrapped := checked(checkpoint.Read(path)), &checkpoint.File{Tensors: map[string]checkpoint.Tensor{}}
		for name, weight := range f.Tensors {
			wrapped.Tensors["module._orig_mod."+name] = weight
		}
		checked(0, checkpoint.Write(path, wrapped, false))
	}
	m, dir := oneBlock(Llama, 16), t.TempDir()
	wrap(checked(filepath.Join(dir, "model.safetensors"), m.SaveTransformer(dir)))
	if !slices.Equal(logitsOf(t, checked(LoadTransformer(dir))), logitsOf(t, m)) {
		t.Error("the language model has other logits")
	}
	policy, path := untrained(t), filepath.Join(dir, "policy.safetensors")
	wrap(checked(path, policy.Save(path, false)))
	for _, got := range []*Model{checked(Load(path)), checked(policy.Filled(path))} {
		if !slices.Equal(got.Params()[2].Data, policy.Params()[2].Data) {
			t.Error("the policy has other weights")
		}
	}
}

func TestSavedSettingsKeepTheirSpelling(t *testing.T) {
	dir := t.TempDir()
	path, kept := filepath.Join(dir, "config.json"), []string{`"final_logit_softcapping": 30.0`, `"attention_dropout": 0.0`, `"seed": 12345678901234567891`}
	config := checked(os.ReadFile(checked(path, oneBlock(Gemma2, 16).SaveTransformer(dir))))
	checked(0, os.WriteFile(path, append([]byte("{"+strings.Join(kept, ",")+","), config[1:]...), 0o666))
	checked(0, checked(LoadTransformer(dir)).SaveTransformer(dir))
	for _, want := range kept {
		if !strings.Contains(string(checked(os.ReadFile(path))), want) {
			t.Errorf("the saved file lacks %s", want)
		}
	}
}
