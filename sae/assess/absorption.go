package assess

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/internal/vec"
	"loupe/stats"
)

// Absorbed is how far other features stand in for a concept's own, as means over the concepts.
type Absorbed struct {
	Basis string
	// Fraction is the share of the concept's direction that they carry. Full is how often one carries it while the concept's own are silent.
	Fraction, Full stats.Estimate
	// Split is how many features a concept has of its own, and F1 how well those find it.
	Split, F1 stats.Estimate
	Concepts  int
}

// SAEBench's thresholds.
const (
	leastProbeF1     = 0.6  // for a concept to count as one that the site holds
	leastF1Gain      = 0.03 // for a further feature to count as the concept's own
	mostOwn          = 10
	leastCosine      = 0.1
	leastFullCosine  = 0.025
	leastProjection  = 0.4
	mostAbsorbers    = 3
	leastActive      = 1e-8
	leastConceptRows = 10
)

// concept is a class, with the unit direction of its probe and the held-out rows that the probe finds.
type concept struct {
	class     int
	direction []float32
	found     []int
}

func isClass(classes, rows []int, class int) (positive []bool) {
	for _, row := range rows {
		positive = append(positive, classes[row] == class)
	}
	return positive
}

func f1(said, positive []bool) float64 {
	var both, either float64
	for i := range said {
		if said[i] && positive[i] {
			both++
		} else if said[i] || positive[i] {
			either++
		}
	}
	return 2 * both / max(2*both+either, 1)
}

// Absorption measures it on vectors that each belong to one concept, in each of the Bases.
func Absorption(ctx context.Context, s *sae.SAE, x nn.Matrix, classes []int, seed uint64) ([]Absorbed, error) {
	if x.Cols != s.Width() || x.Rows != len(classes) || x.Rows < 2*leastConceptRows {
		return nil, fmt.Errorf("absorption takes at least %d vectors of width %d, each with a label, and there are %d of width %d with %d labels",
			2*leastConceptRows, s.Width(), x.Rows, x.Cols, len(classes))
	} else if err := tensor.Fits(float64(x.Rows) * float64(s.Features()+4*s.Width())); err != nil {
		return nil, fmt.Errorf("absorption on %d vectors %w", x.Rows, err)
	}
	train, test := split(x.Rows, seed)
	bases, err := Bases(s, vec.PickRows(x, train[:min(len(train), sampleRows)]), seed)
	if err != nil {
		return nil, err
	}
	return tensor.Try(func() (rows []Absorbed) {
		concepts := conceptsOf(ctx, x, classes, train, test)
		for _, b := range bases {
			features := b.encode(x)
			var scores [4][]float64
			for _, c := range concepts {
				own, score := ownFeatures(ctx, features, classes, c.class, train, test)
				fraction, full := c.absorbed(b, x, features, own)
				for i, v := range []float64{fraction, full, float64(len(own)), score} {
					scores[i] = append(scores[i], v)
				}
			}
			rows = append(rows, Absorbed{b.Name, stats.Mean(scores[0], seed), stats.Mean(scores[1], seed), stats.Mean(scores[2], seed), stats.Mean(scores[3], seed), len(concepts)})
		}
		return rows
	})
}

func conceptsOf(ctx context.Context, x nn.Matrix, classes, train, test []int) (concepts []concept) {
	trained, tested := vec.PickRows(x, train), vec.PickRows(x, test)
	for _, class := range slices.Compact(slices.Sorted(slices.Values(classes))) {
		if len(balanced(train, classes, class).rows) < leastConceptRows {
			continue
		}
		probe := fitLogistic(ctx, trained, isClass(classes, train, class))
		said, positive := probe.predict(tested), isClass(classes, test, class)
		if f1(said, positive) < leastProbeF1 {
			continue
		}
		c := concept{class: class, direction: probe.weights}
		vec.Scale(c.direction, float32(1/math.Sqrt(vec.InnerProduct(c.direction, c.direction))))
		for i, row := range test {
			if said[i] && positive[i] {
				c.found = append(c.found, row)
			}
		}
		concepts = append(concepts, c)
	}
	if len(concepts) < 2 {
		tensor.Failf("a probe of this site finds only %d of the concepts with an F1 of %g, so there is too little to absorb: give more examples, or try another site", len(concepts), leastProbeF1)
	}
	return concepts
}

// ownFeatures takes those that are greatest for a class, for as long as each adds enough to a probe's F1.
func ownFeatures(ctx context.Context, features nn.Matrix, classes []int, class int, train, test []int) (own []int, score float64) {
	positive := isClass(classes, train, class)
	ranked := greatest(meanGaps(features, train, positive), mostOwn)
	for k := 1; k <= len(ranked); k++ {
		said := fitLogistic(ctx, columns(features, train, ranked[:k]), positive).predict(columns(features, test, ranked[:k]))
		next := f1(said, isClass(classes, test, class))
		if k > 1 && next <= score+leastF1Gain {
			break
		}
		own, score = ranked[:k], next
	}
	return own, score
}

// absorbed gives the mean fraction, and the share of full absorptions, over the rows that the concept's probe finds.
func (c concept) absorbed(b Basis, x, features nn.Matrix, own []int) (fraction, full float64) {
	cosines := make([]float32, features.Cols)
	for f := range cosines {
		d := b.directions.Row(f)
		cosines[f] = float32(vec.InnerProduct(d, c.direction) / max(math.Sqrt(vec.InnerProduct(d, d)), leastActive))
	}
	for _, row := range c.found {
		values, whole := features.Row(row), float32(vec.InnerProduct(x.Row(row), c.direction))
		var main float32
		var absorbers []float32
		top := 0
		for f, v := range values {
			part := v * cosines[f]
			if slices.Contains(own, f) {
				main += part
			} else if cosines[f] >= leastCosine && part > 0 {
				absorbers = append(absorbers, part)
			}
			if part > values[top]*cosines[top] {
				top = f
			}
		}
		var others float32
		for _, i := range greatest(absorbers, mostAbsorbers) {
			others += absorbers[i]
		}
		if whole > 0 && main < whole && others >= leastProjection*whole {
			taken := min(others, whole-main)
			fraction += float64(taken / (taken + max(main, 0)))
		}
		silent := slices.Max(pick.At(values, own)) < leastActive
		if silent && whole > 0 && cosines[top] >= leastFullCosine && values[top]*cosines[top] >= leastProjection*whole {
			full++
		}
	}
	return fraction / float64(len(c.found)), full / float64(len(c.found))
}

var plainWord = regexp.MustCompile(`^ [A-Za-z]+$`)

// FirstLetters gives the site's vectors for at most n of the model's one-token words, and their first letters. Each
// word is read at the end of a list in the form "word has the first letter: W".
func FirstLetters(ctx context.Context, lm *language.Model, s *sae.SAE, n int, seed uint64) (x nn.Matrix, letters []int, _ error) {
	const shots = 2
	var words []int
	for _, id := range seeded.Rand(seed, 3).Perm(lm.Tokenizer.Len()) {
		if len(words) < n+shots && plainWord.MatchString(lm.Tokenizer.Piece(id)) {
			words = append(words, id)
		}
	}
	if len(words) <= shots {
		return x, nil, errors.New("this model has no tokens that are whole words, so give vectors and labels of your own")
	}
	letter := func(id int) string { return strings.ToUpper(lm.Tokenizer.Piece(id)[1:2]) }
	list := "\n"
	for _, id := range words[:shots] {
		list += lm.Tokenizer.Piece(id) + " has the first letter: " + letter(id) + "\n"
	}
	start, err := lm.Encode([]string{list}, lm.AddBOS)
	if err != nil {
		return x, nil, err
	}
	var examples []sae.Example
	for _, id := range words[shots:] {
		examples, letters = append(examples, sae.Example{Tokens: append(slices.Clip(start[0]), id)}), append(letters, int(letter(id)[0]-'A'))
	}
	x, done := nn.NewMatrix(len(examples), s.Width()), 0
	return x, letters, s.EachRows(ctx, lm.Model, examples, func(rows nn.Matrix) {
		copy(x.Row(done), rows.Row(rows.Rows-1))
		done++
	})
}
