package language

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/language/tokenizer"
	"loupe/nn/tensor"
)

// small has weights large enough that what it predicts depends on the whole text.
func small(family string) *Model {
	m, random := tensor.Must(New(nn.TransformerConfig{Family: family, Layers: 2, Heads: 4, Width: 32, Context: 48}, 1)), rand.New(rand.NewPCG(1, 1))
	m.Update(func(params []*nn.Param) {
		for _, p := range params {
			for i := range p.Data {
				p.Data[i] += 0.2 * float32(random.NormFloat64())
			}
		}
	})
	return m
}

func eachFamily(t *testing.T, test func(t *testing.T, m *Model)) {
	for _, family := range []string{"gpt2", "gpt_neox", "llama", "gemma2"} {
		t.Run(family, func(t *testing.T) { test(t, small(family)) })
	}
}

// mixed has BOS, the usual padding id, inside texts and at their ends.
var mixed = []string{"a longer text, of many tokens", "x", "one<|endoftext|>two<|endoftext|>", "<|endoftext|>", "short"}

func near(a, b []float32, tolerance float64) bool {
	return slices.EqualFunc(a, b, func(x, y float32) bool { return math.Abs(float64(x-y)) <= tolerance })
}

func TestATextGivesTheSameAloneAndInAnyBatch(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *Model) {
		ctx, texts := t.Context(), tensor.Must(m.Encode(mixed, true))
		all, greedy := nn.RunOptions{Cache: []string{"*"}}, GenerateOptions{Tokens: 8}
		batch, scores, continued := tensor.Must(m.Run(ctx, nn.Tokens(texts), all)), tensor.Must(m.LogProbs(ctx, texts, nil)), tensor.Must(m.Generate(ctx, texts, greedy))
		for i := range texts {
			for site, x := range tensor.Must(m.Run(ctx, nn.Tokens(texts[i:i+1]), all)).Cache {
				if !slices.Equal(x.Floats(), tensor.Must(batch.Cache[site].Select("batch", i)).Floats()) {
					t.Errorf("text %d differs at %s", i, site)
				}
			}
			if !slices.Equal(scores[i], tensor.Must(m.LogProbs(ctx, texts[i:i+1], nil))[0]) {
				t.Errorf("text %d has another loss", i)
			}
			if alone := tensor.Must(m.Generate(ctx, texts[i:i+1], greedy))[0]; !reflect.DeepEqual(alone, continued[i]) {
				t.Errorf("text %d continues as %v alone, and as %v in the batch", i, alone, continued[i])
			}
		}
	})
}

func TestEditingOneHeadLeavesTheOthersAlone(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *Model) {
		const z = "blocks.1.attn.hook_z"
		in := nn.Tokens(tensor.Must(m.Encode(mixed, true)))
		plain := tensor.Must(m.Run(t.Context(), in, nn.RunOptions{Cache: []string{"blocks.1.attn.*"}}))
		for _, part := range []string{"q", "k", "v", "z"} {
			site := "blocks.1.attn.hook_" + part
			edited := tensor.Must(m.Run(t.Context(), in, nn.RunOptions{Cache: []string{z}, Hooks: []nn.Hook{{Site: site, Edit: nn.Zero(nn.Where{"head": {1}})}}}))
			readers := m.Transformer().Heads / plain.Cache[site].Size("head")
			for head := range m.Transformer().Heads {
				same := slices.Equal(tensor.Must(plain.Cache[z].Select("head", head)).Floats(), tensor.Must(edited.Cache[z].Select("head", head)).Floats())
				if same == (head/readers == 1) {
					t.Errorf("zeroing head 1 of %s: head %d is the same: %t", part, head, same)
				}
			}
			if slices.Equal(plain.Logits.Floats(), edited.Logits.Floats()) {
				t.Errorf("zeroing a head of %s leaves the logits alone", part)
			}
		}
	})
}

func TestGenerationUnderHooksEqualsRunningEachPrefix(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *Model) {
		m.EOS = nil
		o := GenerateOptions{Tokens: 10, Options: Options{Hooks: []nn.Hook{
			{Site: "blocks.0.attn.hook_k", Edit: nn.Zero(nn.Where{"head": {0}})},
			{Site: "blocks.1.hook_resid_pre", Edit: nn.Scale(tensor.Scalar(-2), nn.Where{"position": {1, 3}})},
			{Site: "blocks.1.attn.hook_v", Func: func(_ string, x *nn.Tensor) (*nn.Tensor, error) { return x.Mul(tensor.Scalar(3)) }},
		}}}
		texts := tensor.Must(m.Encode([]string{mixed[0], mixed[4]}, true))
		got := tensor.Must(m.Generate(t.Context(), texts, o))
		for i, text := range texts {
			logits := tensor.Must(m.Run(t.Context(), nn.Tokens([][]int{slices.Concat(text, got[i].Tokens)}), nn.RunOptions{Hooks: o.Hooks})).Logits
			for k, id := range tensor.Must(logits.Argmax("token")).Floats()[len(text)-1:][:o.Tokens] {
				if got[i].Tokens[k] != int(id) {
					t.Fatalf("text %d: token %d is %d, want %v", i, k, got[i].Tokens[k], id)
				}
			}
		}
		if reflect.DeepEqual(got, tensor.Must(m.Generate(t.Context(), texts, GenerateOptions{Tokens: o.Tokens}))) {
			t.Error("the hooks changed nothing")
		}
	})
}

func TestGenerationEnds(t *testing.T) {
	m := small("gpt2")
	m.EOS = nil
	texts := tensor.Must(m.Encode([]string{"a", strings.Repeat("b", 44), "c"}, true))
	plain := tensor.Must(m.Generate(t.Context(), texts, GenerateOptions{Tokens: 6}))
	if plain[0].Ended != "length" || plain[1].Ended != "context" || len(plain[1].Tokens) != 4 || len(plain[2].Tokens) != 6 {
		t.Fatalf("got %v", plain)
	}
	id := plain[0].Tokens[5]
	before := m.Tokenizer.Join(plain[0].Tokens[:slices.Index(plain[0].Tokens, id)])
	if g := tensor.Must(m.Generate(t.Context(), texts, GenerateOptions{Tokens: 6, Stop: []string{m.Tokenizer.Piece(id)}}))[0]; g.Ended != "stop" || g.Text != before {
		t.Errorf("got %v, want %q", g, before)
	}
	m.EOS = []int{id}
	if g := tensor.Must(m.Generate(t.Context(), texts, GenerateOptions{Tokens: 6}))[0]; g.Ended != "eos" || g.Text != before {
		t.Errorf("got %v, want %q", g, before)
	}
}

func TestSamplingFollowsTheProbabilities(t *testing.T) {
	const draws = 20000
	for _, c := range []struct {
		o    GenerateOptions
		want []float32
	}{
		{GenerateOptions{Temperature: 1}, []float32{0.1, 0.4, 0.2, 0.3}},
		{GenerateOptions{Temperature: 0.5}, []float32{1. / 30, 16. / 30, 4. / 30, 9. / 30}},
		{GenerateOptions{Temperature: 1, TopK: 2}, []float32{0, 4. / 7, 0, 3. / 7}},
		{GenerateOptions{Temperature: 1, TopP: 0.75}, []float32{0, 4. / 9, 2. / 9, 3. / 9}},
		{GenerateOptions{Temperature: 1, TopK: 3, TopP: 0.75}, []float32{0, 4. / 7, 0, 3. / 7}},
	} {
		got, random := make([]float32, 4), rand.New(rand.NewPCG(1, 2))
		for range draws {
			got[c.o.choose([]float32{0, 2 * math.Ln2, math.Ln2, float32(math.Log(3))}, 2*math.Ln2, random)] += 1.0 / draws
		}
		if !near(got, c.want, 0.015) {
			t.Errorf("%+v draws %v, want %v", c.o, got, c.want)
		}
	}
}

func TestScoresPoolsAndTheLensAgreeWithAPlainRun(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *Model) {
		const site = "blocks.0.attn.hook_z"
		ctx := t.Context()
		parts := []Part{tensor.Must(m.Completion("a", "b", true)), tensor.Must(m.Completion("the ", "end", true)), tensor.Must(m.Find("ab ab.", "ab", true))}
		scores, pooled := tensor.Must(m.Score(ctx, parts, Options{})), tensor.Must(m.Pool(ctx, parts, []string{site}, Options{}))
		for i, p := range parts {
			if want := [][2]int{{2, 3}, {5, 8}, {4, 6}}[i]; [2]int{p.From, p.To} != want {
				t.Fatalf("got %v, want the span %v", p, want)
			}
			r := tensor.Must(m.Run(ctx, nn.Tokens([][]int{p.Tokens}), nn.RunOptions{Cache: []string{site}}))
			probabilities := tensor.Must(tensor.Must(r.Logits.Select("batch", 0)).Softmax("token"))
			for k, score := range scores[i] {
				if want := math.Log(float64(tensor.Must(probabilities.Select("position", p.From+k-1)).Floats()[p.Tokens[p.From+k]])); math.Abs(want-float64(score)) > 1e-5 {
					t.Errorf("part %d, token %d scores %v, want %v", i, k, score, want)
				}
			}
			if want := tensor.Must(tensor.Must(r.Cache[site].Slice("position", p.From, p.To)).Reduce(tensor.Mean, "position")); !near(want.Floats(), tensor.Must(pooled[site].Select("batch", i)).Floats(), 1e-6) {
				t.Errorf("part %d is pooled wrongly", i)
			}
		}
		// A view's edit at the last site must count once.
		view := m.View(tensor.Must(m.With(nn.Hook{Site: "blocks.1.hook_resid_post", Edit: nn.Add(tensor.Scalar(3), nn.Where{"feature": {0}})})))
		lens := tensor.Must(view.LogitLens(ctx, parts[1].Tokens, -2, nil))
		want := tensor.Must(view.Run(ctx, nn.Tokens([][]int{parts[1].Tokens}), nn.RunOptions{At: []int{-2}})).Logits
		if lens.Size("layer") != 3 || !near(tensor.Must(lens.Select("layer", 2)).Floats(), want.Floats(), 1e-5) {
			t.Error("the lens's last layer is not the model's output")
		}
	})
}

func TestBOSAndCompletions(t *testing.T) {
	m := small("llama")
	if got := tensor.Must(m.Encode([]string{"a", "<|endoftext|>a", ""}, true)); !reflect.DeepEqual(got, [][]int{{256, 97}, {256, 97}, {256}}) {
		t.Errorf("got %v", got)
	}
	if _, err := m.Encode([]string{""}, false); err == nil || !m.AddBOS || small("gpt_neox").AddBOS {
		t.Error("the defaults are wrong, or an empty text passes")
	}
	m.Tokenizer = tensor.Must(tokenizer.Load("tokenizer/testdata/llama2"))
	for _, c := range [][3]string{{"the", " mouse", " mouse"}, {"the ", "mouse", " mouse"}, {"the mou", "se", "se"}} {
		p := tensor.Must(m.Completion(c[0], c[1], false))
		if m.Tokenizer.Decode(p.Tokens) != "the mouse" || m.Tokenizer.Join(p.Tokens[p.From:]) != c[2] {
			t.Errorf("%q gave %v", c, p)
		}
	}
}

func TestASavedFolderOpens(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *Model) {
		dir, texts := filepath.Join(t.TempDir(), "saved"), tensor.Must(m.Encode(mixed[:1], true))
		if err := errors.Join(m.Save(dir), m.Save(dir)); err != nil {
			t.Fatal(err)
		}
		again := tensor.Must(Load(t.Context(), dir, nil))
		if !slices.Equal(tensor.Must(again.Loss(t.Context(), texts, nil)), tensor.Must(m.Loss(t.Context(), texts, nil))) || again.BOS != m.BOS || again.AddBOS != m.AddBOS || !slices.Equal(again.EOS, m.EOS) {
			t.Error("it came back changed")
		}
		if err := os.WriteFile(filepath.Join(dir, "chat_template.jinja"), nil, 0o666); err != nil || m.Save(dir) == nil {
			t.Error("it saved beside another model's template")
		}
	})
}

func TestMistypedPathsAreNotSentToTheHub(t *testing.T) {
	for name, want := range map[string]string{
		"gpt2": "openai-community/gpt2", "a/b@v1": "a/b@v1", "chese": "", "tokenizer/none": "", "runs/a.safetensors": "", "./a/b": "", "a/b/c": "",
	} {
		if got, ok := HubName(name); ok != (want != "") || ok && got != want {
			t.Errorf("%s stands for %q, %t", name, got, ok)
		}
	}
}

func TestWindowsPredictEachTokenOnce(t *testing.T) {
	m := small("gpt2")
	for bos, want := range map[bool]string{true: "abcdefghxy", false: "bcdefghy"} {
		got := ""
		for _, p := range tensor.Must(m.Windows(t.Context(), CorpusOf([]string{"abcdefgh", "xy"}), WindowOptions{Length: 4, BOS: func(string) bool { return bos }})) {
			got += m.Tokenizer.Join(p.Tokens[p.From:p.To])
			if len(p.Tokens) > 4 || (p.Tokens[0] == m.BOS) != bos {
				t.Errorf("got the window %v", p)
			}
		}
		if got != want {
			t.Errorf("they predict %q, want %q", got, want)
		}
	}
}

func TestFineTuningLearnsCompletionsAndResumes(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *Model) {
		parts := []Part{tensor.Must(m.Completion("sky:", "blue", true)), tensor.Must(m.Completion("grass:", "green", true)), tensor.Must(m.Completion("snow:", "white", true))}
		o, whole := TuneOptions{Epochs: 40, Batch: 2, Rate: 2e-2, Every: 7}, m.View(m.Clone())
		history := tensor.Must(whole.Finetune(t.Context(), parts, o))
		if got := tensor.Must(whole.Generate(t.Context(), tensor.Must(m.Encode([]string{"grass:"}, true)), GenerateOptions{Tokens: 5})); got[0].Text != "green" {
			t.Errorf("it says %q after %v", got[0].Text, history)
		}
		if prompt := tensor.Must(whole.Loss(t.Context(), tensor.Must(m.Encode([]string{"sky:"}, true)), nil)); prompt[0] < 2 {
			t.Errorf("it learnt the prompt too: %v", prompt)
		}

		o.Resume, o.Callback = t.TempDir(), func(at Checkpoint) error {
			if at.Step > o.Every {
				return context.Canceled
			}
			return nil
		}
		if _, err := m.View(m.Clone()).Finetune(t.Context(), parts, o); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		calls := 0
		o.Callback = func(Checkpoint) error { calls++; return nil }
		if got := tensor.Must(m.Finetune(t.Context(), parts, o)); !slices.Equal(got, history) || calls != len(history)-1 {
			t.Errorf("resumed to %v in %d calls, want %v", got, calls, history)
		}
		if !slices.EqualFunc(m.Params(), whole.Params(), func(a, b *nn.Param) bool { return slices.Equal(a.Data, b.Data) }) {
			t.Error("the weights differ")
		}
	})
}

// At the first block's input, a patch turns one prompt into another.
func TestAPatchOfThePromptHoldsWhileGenerating(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *Model) {
		m.EOS = nil
		const site = "blocks.0.hook_resid_pre"
		source, target := tensor.Must(m.Encode([]string{"cold", "a cart"}, true)), tensor.Must(m.Encode([]string{"bold", "a dart"}, true))
		cache := tensor.Must(m.Run(t.Context(), nn.Tokens(source), nn.RunOptions{Cache: []string{"blocks.*"}})).Cache
		generate := func(texts [][]int, tokens int, hooks ...nn.Hook) []Generation {
			return tensor.Must(m.Generate(t.Context(), texts, GenerateOptions{Tokens: tokens, Options: Options{Hooks: hooks}}))
		}
		want := generate(source, 8)
		if reflect.DeepEqual(want, generate(target, 8)) {
			t.Fatal("the prompts do not matter")
		}
		for _, where := range []nn.Where{nil, {"position": {1, 3}}, {nn.After: {0}}} {
			if got := generate(target, 8, nn.Hook{Site: site, Edit: nn.Patch(cache[site], where)}); !reflect.DeepEqual(got, want) {
				t.Errorf("with %v, it wrote %v and not %v", where, got, want)
			}
		}
		for name, own := range cache {
			if got := generate(source, 8, nn.Hook{Site: name, Edit: nn.Patch(own, nil)}); !reflect.DeepEqual(got, want) {
				t.Errorf("patching %s with its own values changed the text", name)
			}
		}
		_, err := m.Generate(t.Context(), target, GenerateOptions{Tokens: 8, Options: Options{Hooks: []nn.Hook{{Site: site, Edit: nn.Patch(cache[site], nn.Where{"position": {9}})}}}})
		if err == nil {
			t.Error("a position that the value lacks was accepted")
		}
	})
}

func TestTuningOnWholeTextsPredictsAllButTheirFirstTokens(t *testing.T) {
	lm := tensor.Must(New(nn.TransformerConfig{Family: nn.GPT2, Layers: 1, Heads: 2, Width: 16, Context: 16}, 1))
	texts, o := [][]int{{5, 6, 7, 8}}, TuneOptions{Epochs: 2, Batch: 1, Rate: 1e-2}
	want := tensor.Must(lm.View(lm.Clone()).Finetune(t.Context(), []Part{{texts[0], 1, 4}}, o))
	if got := tensor.Must(lm.Finetune(t.Context(), Wholes(texts), o)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, err := lm.Finetune(t.Context(), Wholes([][]int{{5}}), o); err == nil || !strings.Contains(err.Error(), "none to predict") {
		t.Errorf("a text of one token gave %v", err)
	}
}
