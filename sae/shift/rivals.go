package shift

import (
	"cmp"
	"math"
	"slices"

	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/sae"
)

// deletions adds the rows of heads that are fitted and tested on inputs with a part struck out.
func (c *comparer) deletions() {
	if c.LM == nil {
		c.deletion("deletion", "Mat taken away", func(examples []sae.Example) ([]sae.Example, error) { return MatCue.Delete(examples), nil })
		return
	}
	by := func(w Words) func([]sae.Example) ([]sae.Example, error) {
		return func(examples []sae.Example) ([]sae.Example, error) { return w.Delete(c.LM, examples) }
	}
	if len(c.Words.Irrelevant) == 0 {
		c.deletion("deletion", "Token deletion", by(c.Words))
		return
	}
	c.deletion("deletion", "Token deletion", by(Words{Irrelevant: c.Words.Irrelevant}))
	if len(c.Words.Relevant) > 0 {
		c.deletion("relevant_only", "Relevant words only", by(c.Words))
	}
}

// Delete gives some texts with only the relevant words or, if there are none, without the irrelevant ones.
func (w Words) Delete(lm *language.Model, examples []sae.Example) ([]sae.Example, error) {
	keep := w.Relevant.Has
	if len(w.Relevant) == 0 {
		keep = func(word string) bool { return !w.Irrelevant.Has(word) }
	}
	texts := Texts(lm, examples)
	for i, text := range texts {
		texts[i] = cmp.Or(strike(text, keep), "...")
	}
	struck, _, err := Tokenize(lm, texts, math.MaxInt)
	return struck, err
}

func (c *comparer) deletion(key, name string, strike func([]sae.Example) ([]sae.Example, error)) {
	c.row(key, name, 0, func() (_ []float64, err error) {
		train := c.task.Train.Ambiguous()
		train.Examples, err = strike(train.Examples)
		test, errTest := strike(c.task.Test.All())
		if err := cmp.Or(err, errTest); err != nil {
			return nil, err
		}
		classifier, err := c.Original.Retrain(c.ctx, train, c.Options)
		if err != nil {
			return nil, err
		}
		return classifier.Logits(c.ctx, test, c.Options)
	})
}

// bottleneck is concept bottleneck probing: a head on the pooled vector's cosines with some concepts.
func (c *comparer) bottleneck() ([]float64, error) {
	concepts, err := c.concepts()
	if err != nil || concepts.Rows < 2 {
		return nil, err
	}
	centre := meanRow(concepts)
	for i := range concepts.Rows {
		for j, v := range centre {
			concepts.Row(i)[j] -= v
		}
	}
	cosines := func(examples []sae.Example) (nn.Matrix, error) {
		x, err := Pool(c.ctx, c.Original.Model, c.Original.Site, examples, c.Options)
		if err != nil {
			return x, err
		}
		found := nn.NewMatrix(x.Rows, concepts.Rows)
		nn.MatMul(found, unitRows(x), unitRows(concepts).T())
		return found, nil
	}
	train := c.task.Train.Ambiguous()
	x, err := cosines(train.Examples)
	test, errTest := cosines(c.task.Test.All())
	if err := cmp.Or(err, errTest); err != nil {
		return nil, err
	}
	head, err := FitPooled(c.ctx, c.Original.Model, c.Original.Site, x, train.Labels, bottleneckPenalty)
	if err != nil {
		return nil, err
	}
	return head.Read(test), nil
}

// bottleneckPenalty is lighter than a head's on a whole site, as it has few inputs.
const bottleneckPenalty = 1

// unitRows works in place.
func unitRows(x nn.Matrix) nn.Matrix {
	for i := range x.Rows {
		var square float64
		for _, v := range x.Row(i) {
			square += float64(v) * float64(v)
		}
		for j := 0; j < x.Cols && square > 0; j++ {
			x.Row(i)[j] /= float32(math.Sqrt(square))
		}
	}
	return x
}

// conceptCount is how many concepts there are, unless a list gives them.
const conceptCount = 20

// concepts gives the head's site at the last token of each concept word, or at the object
// in some mazes that have no mat.
func (c *comparer) concepts() (nn.Matrix, error) {
	var examples []sae.Example
	if c.LM == nil {
		examples = MatCue.Delete(c.task.Train.Ambiguous().Sample(conceptCount).Examples)
	} else {
		spaced := slices.Clone(c.Words.Concepts)
		for i, word := range spaced {
			spaced[i] = " " + word
		}
		var err error
		if examples, _, err = Tokenize(c.LM, spaced, 0); err != nil {
			return nn.Matrix{}, err
		}
	}
	m, site := c.Original.Model, c.Original.Site
	concepts := nn.NewMatrix(len(examples), len(c.Original.Weights))
	for i, e := range examples {
		in, err := sae.Input(m, examples[i:i+1])
		if err != nil {
			return concepts, err
		}
		r, err := m.Run(c.ctx, in, nn.RunOptions{Cache: []string{site}, NoOutputs: true})
		if err != nil {
			return concepts, err
		}
		x, err := sae.Place{Site: site}.Rows(r.Cache[site])
		if err != nil {
			return concepts, err
		}
		at := x.Rows - 1
		if level, ok := e.State.(*maze.Level); ok {
			grid, err := sae.GridOf(m, site)
			if err != nil {
				return concepts, err
			}
			across := max(1, grid.Across)
			object, _ := level.Find(level.Goal())
			row, col := level.Cell(object, across)
			at = row*across + col
		}
		copy(concepts.Row(i), x.Row(at))
	}
	return concepts, nil
}
