package shift

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"loupe/agents"
	"loupe/envs"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/circuit"
)

func smallModel() *language.Model {
	return tensor.Must(language.New(nn.TransformerConfig{Family: nn.GPT2, Layers: 1, Heads: 2, Width: 32, Context: 64}, 1))
}

// study is a classifier of a task's ambiguous set, with small autoencoders.
type study struct {
	*Task
	lm       *language.Model
	original *Classifier
	set      *sae.Set
}

func textStudy(t *testing.T) study {
	lm := smallModel()
	task := tensor.Must(FromTable(reviews(t, 30, "soup", "phone"), lm, reviewColumns))
	data := tensor.Must(sae.Texts(lm, language.CorpusOf(Texts(lm, task.Train.Ambiguous().Examples)), 0, true))
	return newStudy(t, task, lm, lm.Model, DefaultSite(lm.Model), data)
}

func mazeStudy(t *testing.T) study {
	task := tensor.Must(Mazes(10, 1))
	var states []envs.State
	for _, e := range task.Train.Ambiguous().Examples {
		states = append(states, e.State)
	}
	return newStudy(t, task, nil, tensor.Must(agents.Load("cheese")), "embedder.block1.res1.resadd_out", sae.States(states))
}

func newStudy(t *testing.T, task *Task, lm *language.Model, m *nn.Model, site string, data sae.Data) study {
	o := sae.Options{Sites: tensor.Must(sae.CircuitSites(m, site)), Rows: 4096, Recipe: sae.Recipe{Features: 16, K: 2}}
	return study{task, lm, tensor.Must(Fit(t.Context(), m, site, task.Train.Ambiguous(), 1, Options{})), tensor.Must(sae.TrainSet(t.Context(), m, data, o))}
}

func inBoth(t *testing.T, test func(t *testing.T, s study)) {
	t.Run("texts", func(t *testing.T) { test(t, textStudy(t)) })
	t.Run("mazes", func(t *testing.T) { test(t, mazeStudy(t)) })
}

func TestPoolIsTheMeanOfAnExampleAlone(t *testing.T) {
	inBoth(t, func(t *testing.T, s study) {
		m, site, examples := s.original.Model, s.original.Site, s.Test.All()
		pooled := tensor.Must(Pool(t.Context(), m, site, examples, Options{}))
		for _, i := range []int{0, len(examples) - 1} {
			r := tensor.Must(m.Run(t.Context(), tensor.Must(sae.Input(m, examples[i:i+1])), nn.RunOptions{Cache: []string{site}}))
			x := nn.Vectors(r.Cache[site])
			for j, want := range meanRow(x.View(bit(s.lm != nil), x.Rows, 0, x.Cols)) {
				if got := pooled.Row(i)[j]; math.Abs(float64(got-want)) > 1e-4 {
					t.Fatalf("example %d, column %d: got %g, want %g", i, j, got, want)
				}
			}
		}
	})
}

func TestAHeadFitsItsTrainingSet(t *testing.T) {
	inBoth(t, func(t *testing.T, s study) {
		train := s.Train.Ambiguous()
		for i, logit := range tensor.Must(s.original.Logits(t.Context(), train.Examples, Options{})) {
			if logit > 0 != train.Labels[i] {
				t.Errorf("example %d has the label %v and the logit %g", i, train.Labels[i], logit)
			}
		}
	})
}

// At the head's own site the estimate is exact, which pins its sign and its scale.
func TestAnEffectIsTheRiseInTheWrongLogit(t *testing.T) {
	inBoth(t, func(t *testing.T, s study) {
		train := s.Train.Ambiguous()
		ranked := tensor.Must(s.original.Rank(t.Context(), s.set, train, RankOptions{Method: nn.Linear}))
		top := ranked[slices.IndexFunc(ranked, func(n circuit.Scored) bool { return n.Site == s.original.Site })]
		before := tensor.Must(s.original.Logits(t.Context(), train.Examples, Options{}))
		after := tensor.Must(tensor.Must(s.original.Without(s.set, []sae.Node{top.Node}, false)).Logits(t.Context(), train.Examples, Options{}))
		rise := 0.0
		for i, label := range train.Labels {
			rise += (after[i] - before[i]) * float64(1-2*bit(label)) / float64(len(before))
		}
		if rise <= 0 || math.Abs(rise-float64(top.Effect)) > 0.01*rise {
			t.Errorf("%s has the effect %g, and ablating it raises the wrong logit by %g", top.Node, top.Effect, rise)
		}
	})
}

func TestWithNothingMarkedEveryAblationIsTheOriginal(t *testing.T) {
	inBoth(t, func(t *testing.T, s study) {
		o := Comparison{Original: s.original, Set: s.set, LM: s.lm, SharedError: true, Attributed: 4, RankOptions: RankOptions{Method: nn.Linear},
			Words: tensor.Must(ParseWords("soup phone relevant: good bad concepts: good bad"))}
		rows := tensor.Must(s.Compare(t.Context(), o))
		if want := mostRows - bit(s.lm == nil); len(rows) != want {
			t.Fatalf("got %d rows, want %d", len(rows), want)
		}
		for _, row := range rows {
			fitsOtherInputs := slices.Contains([]string{"cbp", "deletion", "relevant_only", "oracle"}, row.Key)
			if !fitsOtherInputs && row.Intended != rows[0].Intended {
				t.Errorf("%s scores %v, and the original %v", row.Key, row.Intended, rows[0].Intended)
			}
			if (row.Key == "relevant_only" || row.Key == "deletion") && row.Intended.Value < 0.9 {
				t.Errorf("with the spurious part struck out, %s scores %v", row.Key, row.Intended)
			}
		}
	})
}

func TestWithEveryFeatureGoneASharedErrorLeavesTheHeadNothing(t *testing.T) {
	s := textStudy(t)
	all := featuresOf(s.set)
	all = slices.DeleteFunc(all, func(n sae.Node) bool { return n.Site != s.original.Site })
	for _, shared := range []bool{false, true} {
		logits := tensor.Must(tensor.Must(s.original.Without(s.set, all, shared)).Logits(t.Context(), s.Test.All(), Options{}))
		if spread := slices.Max(logits) - slices.Min(logits); spread < 1e-3 != shared {
			t.Errorf("shared %t: the logits span %g", shared, spread)
		}
	}
}

func TestTheCacheKeepsResultsApart(t *testing.T) {
	s, o := textStudy(t), Options{Cache: t.TempDir()}
	m, site, examples, runs := s.original.Model, s.original.Site, s.Test.All(), 0
	o.Progress = func(share float64) { runs += bit(share == 1) }
	expect := func(what string, m *nn.Model, examples []sae.Example, wantRuns int) {
		t.Helper()
		runs = 0
		got, want := tensor.Must(Pool(t.Context(), m, site, examples, o)), tensor.Must(Pool(t.Context(), m, site, examples, Options{}))
		if runs != wantRuns || !slices.Equal(got.Data, want.Data) {
			t.Errorf("%s: ran %d times, and matches a plain run: %v", what, runs, slices.Equal(got.Data, want.Data))
		}
	}
	expect("at first", m, examples, 1)
	expect("again", m, examples, 0)
	file := tensor.Must(filepath.Glob(filepath.Join(o.Cache, "*")))[0]
	content := tensor.Must(os.ReadFile(file))
	content[len(content)/2]++
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	expect("damaged", m, examples, 1)
	expect("other examples", m, examples[:len(examples)-1], 1)
	for f := range 2 {
		expect(fmt.Sprint("without feature ", f), tensor.Must(s.original.Without(s.set, []sae.Node{feature(site, f)}, false)).Model, examples, 1)
	}
	m.Update(func(params []*nn.Param) { params[0].Data[0]++ })
	expect("other weights", m, examples, 1)
}

func TestScoresWeighCellsEqually(t *testing.T) {
	task := &Task{}
	var logits []float64
	for c, at := range everyCell {
		task.Test[at[0]][at[1]] = make([]sae.Example, 10*(c+1))
		logits = append(logits, slices.Repeat([]float64{float64(at[1]) - 0.5}, 10*(c+1))...)
	}
	spurious := task.score(logits)
	if spurious.Intended.Value != 0.5 || spurious.Spurious.Value != 1 || spurious.WorstGroup.Value != 0 || spurious.Spurious.Low > 0.98 {
		t.Errorf("answering the spurious label scores %v, %v and %v", spurious.Intended, spurious.Spurious, spurious.WorstGroup)
	}
	perfect := task.score(slices.Concat(slices.Repeat([]float64{-1}, 30), slices.Repeat([]float64{1}, 70)))
	half := task.score(slices.Concat(slices.Repeat([]float64{-1}, 60), slices.Repeat([]float64{1}, 40)))
	if closed := half.closed(spurious, perfect); closed == nil || closed.Value != 0.5 || half.closed(perfect, spurious) != nil {
		t.Errorf("mending one cell of two closes %v of the gap", closed)
	}
}

func TestGroupsWidenIntervals(t *testing.T) {
	task := &Task{}
	logits := make([]float64, 400)
	for i := range logits {
		logits[i] = float64(i/10%2) - 0.5
	}
	for _, at := range everyCell {
		task.Test[at[0]][at[1]] = make([]sae.Example, 100)
	}
	apart := task.score(logits).Intended
	for c, at := range everyCell {
		for i := range 100 {
			task.Groups[at[0]][at[1]] = append(task.Groups[at[0]][at[1]], 10*c+i/10)
		}
	}
	if together := task.score(logits).Intended; together.High-together.Low < 2*(apart.High-apart.Low) {
		t.Errorf("ten copies of each row give %v as groups, and %v apart", together, apart)
	}
}
