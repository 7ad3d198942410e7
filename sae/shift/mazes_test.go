package shift

import (
	"image/color"
	"math"
	"slices"
	"testing"

	"loupe/agents"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/circuit"
)

func TestTheTwoCuesAreEquallySmall(t *testing.T) {
	mazes := tensor.Must(Mazes(50, 1)).Test.All()
	pixels := func(mazes []sae.Example, is func(color.RGBA) bool) (mean float64) {
		for _, e := range mazes {
			for p := range slices.Chunk(sae.Frame(e.State).Pix, 4) {
				mean += float64(bit(is(color.RGBA{p[0], p[1], p[2], p[3]}))) / float64(len(mazes))
			}
		}
		return mean
	}
	if object, mat := pixels(mazes, isObject), pixels(mazes, isMat); object < 4 || math.Abs(mat/object-1) > 0.1 {
		t.Errorf("an object has %.1f pixels, and a mat %.1f", object, mat)
	}
	if pixels(MatCue.Delete(mazes), isMat) != 0 || pixels(ObjectCue.Delete(mazes), isObject) != 0 {
		t.Error("a deleted cue still shows")
	}
}

func TestOnlyASelectiveJudgeMendsTheHead(t *testing.T) {
	ctx, task, m := t.Context(), tensor.Must(Mazes(150, 1)), tensor.Must(agents.Load("cheese"))
	train := task.Train.Ambiguous()
	original := tensor.Must(Fit(ctx, m, DefaultSite(m), train, 10, Options{}))
	set := tensor.Must(Autoencoders(ctx, m, train.Examples, sae.Options{Sites: []string{m.Trunk()[0].Name}, Recipe: sae.Recipe{Features: 128, K: 3}}))
	ranked := Top(tensor.Must(original.Rank(ctx, set, train, RankOptions{Method: nn.Linear})), 100, 0)
	marked := tensor.Must(tensor.Must(Explain(ctx, set, ranked, train.Examples, EvidenceOptions{Contexts: 30})).Judge(tensor.Must(Bundled("floor"))))
	without := func(features []sae.Node) float64 {
		retrained := tensor.Must(tensor.Must(original.Without(set, features, false)).Retrain(ctx, train, Options{}))
		return tensor.Must(task.Score(ctx, retrained, Options{})).Intended.Value
	}
	if none, judged, all := without(nil), without(marked), without(circuit.NodesOf(ranked)); none > 0.88 || judged < 0.94 || all > 0.88 {
		t.Errorf("the head scores %g, %g without the marked features, and %g without all that were judged", none, judged, all)
	}
}

func TestAutoencodersOfRareCuesReadTheSiteAsItIs(t *testing.T) {
	inBoth(t, func(t *testing.T, s study) {
		m, examples := s.original.Model, s.Train.Ambiguous().Examples
		o := sae.Options{Sites: []string{s.original.Site}, Rows: 1 << 16, Recipe: sae.Recipe{Features: 128, K: 8}, Cache: t.TempDir()}
		set := tensor.Must(Autoencoders(t.Context(), m, examples, o))
		fit := tensor.Must(set.Fit(t.Context(), examples))[0]
		if fit.FVU.Value > 0.3 {
			t.Errorf("the FVU is %v", fit.FVU)
		}
		o.Progress = func(float64) { t.Error("a cached autoencoder was trained again") }
		again := tensor.Must(Autoencoders(t.Context(), m, examples, o))
		if stamp(again) != stamp(set) || tensor.Must(again.Fit(t.Context(), examples))[0] != fit {
			t.Error("the cache gives another autoencoder")
		}
	})
}
