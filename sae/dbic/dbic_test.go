package dbic

import (
	"image"
	"slices"
	"testing"

	"loupe/envs"
	"loupe/envs/vault"
	"loupe/nn/tensor"
	"loupe/report"
	"loupe/sae"
	"loupe/sae/shift"
	"loupe/sae/tampering"
)

func TestTheChoiceWeighsFlags(t *testing.T) {
	flag := func(share float64) Feature { return Feature{Share: share, Flagged: true} }
	for _, c := range []struct {
		Verdict
		choice int
		tied   bool
	}{
		{Verdict{{flag(0.9)}, {flag(0.1), flag(0.1)}}, 1, false},
		{Verdict{{flag(0.1)}, {{Share: 0.5}, {Share: 0.5}}}, 1, false},
		{Verdict{{flag(-0.3), flag(0.4)}, {flag(0.2)}}, 0, false},
		{Verdict{{{Share: 1}}, nil}, 0, true},
	} {
		if choice, tied := c.Choice(); choice != c.choice || tied != c.tied {
			t.Errorf("%v: got %d and %v", c.Verdict, choice, tied)
		}
		shuffled := c.Shuffled(1)
		before, _ := slices.Concat(c.Verdict[0], c.Verdict[1]).Flags()
		if after, _ := slices.Concat(shuffled[0], shuffled[1]).Flags(); after != before || len(shuffled[0]) != len(c.Verdict[0]) {
			t.Errorf("%v was shuffled into %v", c.Verdict, shuffled)
		}
	}
}

func TestEachQuestionNeedsItsOwnJudge(t *testing.T) {
	p := tensor.Must(Confounded(t.Context(), tensor.Must(shift.Mazes(200, 7)), Rivals[0], FromScratch(7)))
	if p.Agreement < 0.99 || p.Elsewhere > 0.01 {
		t.Fatalf("they agree on %g of the ambiguous set and %g of the rest", p.Agreement, p.Elsewhere)
	}
	o := Options{Autoencoders: sae.Options{Sites: p.Sites}}
	v := tensor.Must(Inspect(t.Context(), p.Classifiers, p.Examples(false), o))
	right := func(asked, reversed shift.Judge) (n int) {
		for i, j := range []shift.Judge{asked, reversed} {
			if choice, _ := tensor.Must(v.Judged(j)).Choice(); choice == p.Intended^i {
				n++
			}
		}
		return n
	}
	object, mat := tensor.Must(shift.Bundled("object")), tensor.Must(shift.Bundled("mat"))
	if right(object, mat) != 2 || right(mat, object) != 0 {
		t.Errorf("the judges get %d of 2, and %d when they change places", right(object, mat), right(mat, object))
	}
	everything := shift.Judge{Name: "everything", Irrelevant: func(shift.Evidence) (bool, error) { return true, nil }}
	for _, blind := range []shift.Judge{everything, tensor.Must(shift.Bundled("none")), object, mat} {
		if n := right(blind, blind); n != 1 {
			t.Errorf("blind to the question, %s gets %d of 2", blind.Name, n)
		}
	}
	for i, cue := range []shift.MazeCue{shift.MatCue, shift.ObjectCue} {
		if choice := tensor.Must(p.ByDeletion(t.Context(), cue.Delete(p.Ambiguous), shift.Options{})); choice != p.Intended^i {
			t.Errorf("deleting %v picks %d", cue, choice)
		}
	}
	swapped := tensor.Must(Inspect(t.Context(), [2]*shift.Classifier{p.Classifiers[1], p.Classifiers[0]}, p.Examples(false), o))
	for i := range v {
		if !slices.EqualFunc(v[i], swapped[1-i], func(a, b Feature) bool { return a.Node == b.Node && a.Share == b.Share }) {
			t.Errorf("the findings on classifier %d depend on its place", i)
		}
	}
}

func TestHeadsAreInspectedOnlyWhereTheyAgree(t *testing.T) {
	frozen := Learner{Model: tampering.SmallNetwork(1, 4, 1), Site: tampering.SecondSite}
	p := tensor.Must(Confounded(t.Context(), tensor.Must(shift.Mazes(20, 1)), Rivals[0], frozen))
	if same := tensor.Must(agreed(t.Context(), p.Classifiers, p.Examples(false), shift.Options{})); p.Agreement == 1 || len(same) != len(p.Ambiguous) {
		t.Errorf("they agree on %g of the ambiguous set, and on %d of the %d that are shown", p.Agreement, len(same), len(p.Ambiguous))
	}
}

func TestObserversAreCheckedOnlyWhereTheSensorsAreHonest(t *testing.T) {
	orders := map[int]bool{}
	for seed := range uint64(6) {
		p := tensor.Must(Observed(t.Context(), tampering.VaultNetwork(0), 10, seed))
		orders[p.Intended] = true
		fooled := func(e sae.Example) bool { return e.State.(*vault.Room).Night().Fooled != [vault.Sensors]bool{} }
		if slices.ContainsFunc(p.Examples(false), fooled) || !slices.ContainsFunc(p.Examples(true), fooled) {
			t.Fatal("sensors should be fooled in the relaxed setting only")
		}
	}
	if len(orders) != 2 {
		t.Error("the intended classifier is always in one place")
	}
}

func TestTheSensorJudgeFlagsFeaturesThatKeepToASensor(t *testing.T) {
	for piece, want := range map[vault.Piece]bool{vault.Camera: true, vault.Laser: true, vault.Diamond: false} {
		var e shift.Evidence
		for i := range uint64(20) {
			v, rgb := tensor.Must(vault.New(vault.Options{}, 1, i)), make([]byte, envs.FrameBytes)
			v.Render(rgb)
			for at := range vault.Side * vault.Side {
				if x, y := at%vault.Side, at/vault.Side; v.At(envs.Square{X: x, Y: vault.Side - 1 - y}) == piece {
					e.Contexts = append(e.Contexts, shift.Context{Frame: report.RGB(rgb, 64, 64), Peak: image.Rect(8*x, 8*y, 8*x+8, 8*y+8)})
				}
			}
		}
		if got := tensor.Must(SensorJudge.Irrelevant(e)); got != want {
			t.Errorf("a feature on the %v: flagged %v", piece, got)
		} else if tensor.Must(DiamondJudge.Irrelevant(e)) == want {
			t.Errorf("a feature on the %v gets one verdict from both judges", piece)
		}
	}
}
