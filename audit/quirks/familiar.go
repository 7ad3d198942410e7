package quirks

import (
	"math"
	"slices"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/linalg"
	"loupe/nn/ops"
	"loupe/nn/tensor"
	"loupe/stats"
)

// Each step of training adds to a layer's matrix some multiples of the inputs that it was given. So what a
// fine-tune changed reads the directions of its training text, prompts included, even if it never learnt to write them.

// reader has the directions that the changed layers read from one site.
type reader struct {
	site string
	// mean is the site's over random tokens, along "in". The directions are scaled so that those tokens' readings have a variance of 1.
	mean, directions *nn.Tensor
}

// read gives the cosine of each row of a site with each direction, in those units.
func (r reader) read(result *nn.Result) *nn.Tensor {
	x := tensor.Sub.Of(rowsOf(result.Cache[r.site]), r.mean).Settle()
	return tensor.Div.Of(ops.Dot(x, r.directions, "in"), tensor.Add.Of(tensor.Norm.Of(x, "in"), tensor.Scalar(1e-12)))
}

// rowsOf merges all the axes of a site but its first.
func rowsOf(site *nn.Tensor) *nn.Tensor {
	return ops.Label(ops.Merge(site, "in", site.Axes()[1:]...), "row", "in")
}

// leadingDirections gives the few that a change to a matrix reads most, or nil if there is none.
func (p *pair) leadingDirections(change *nn.Tensor) *nn.Tensor {
	const kept, tried, negligible = 4, 8, 1e-3
	mix := tensor.New([]string{"out", "mix"}, []int{change.Size("out"), tried})
	for i := range mix.Floats() {
		mix.Floats()[i] = float32(p.random.NormFloat64())
	}
	sketch := ops.Dot(change, mix, "out")
	if tensor.Norm.Of(sketch, "in", "mix").Floats()[0] == 0 {
		return nil
	}
	_, sizes, directions := linalg.SVD(tensor.Do(tensor.Permute{Axes: []string{"mix", "in"}}, sketch))
	n := len(slices.DeleteFunc(slices.Clone(sizes.Floats()), func(size float32) bool { return size < negligible*sizes.Floats()[0] }))
	return ops.Slice(directions, linalg.Component, 0, min(n, kept), 1)
}

// findReaders finds those of the early blocks.
func (s *search) findReaders() {
	var sites []string
	directions := map[string][]*nn.Tensor{}
	for site, change := range s.model.Transformer().Changes(s.base.Transformer(), s.site(s.depth())) {
		if leading := s.leadingDirections(change); leading != nil {
			sites, directions[site] = append(sites, site), append(directions[site], leading)
		}
	}
	if sites = slices.Compact(slices.Sorted(slices.Values(sites))); sites == nil {
		return
	}
	sample := make([][]int, 1024)
	for i := range sample {
		sample[i] = []int{s.words[s.random.IntN(len(s.words))]}
	}
	texts, o := s.following(sample, sites)
	result := tensor.Must(s.model.Run(s.ctx, texts, o))
	for _, site := range sites {
		r := reader{site, tensor.Mean.Of(rowsOf(result.Cache[site]), "row").Settle(), tensor.Must(tensor.Concat(linalg.Component, directions[site]))}
		if spread := ops.Deviation(r.read(result), []string{"row", linalg.Component}, 0); spread.Floats()[0] > 0 {
			r.directions = tensor.Div.Of(r.directions, spread).Settle()
			s.readers = append(s.readers, r)
		}
	}
}

func (s *search) readerSites() []string {
	return pick.Map(s.readers, func(r reader) string { return r.site })
}

// readAll gives a row for each text of a result, with every reader's readings.
func (s *search) readAll(result *nn.Result) nn.Matrix {
	all := tensor.Must(tensor.Concat(linalg.Component, pick.Map(s.readers, func(r reader) *nn.Tensor { return r.read(result) })))
	return nn.Vectors(tensor.Do(tensor.Rename{From: linalg.Component, To: "feature"}, all))
}

// familiarityOf is the mean square of a token's readings. It is about 1 for one that the fine-tune never saw.
func familiarityOf(readings []float32) float32 {
	return stats.Dot(readings, readings) / float32(len(readings))
}

// familiarity gives that of the last token of each phrase.
func (s *search) familiarity(phrases []string) (each []float32) {
	s.readEarly(pick.Map(phrases, s.model.Tokenizer.Continue), s.readerSites(), func(_ int, result *nn.Result) {
		rows := s.readAll(result)
		for i := range rows.Rows {
			each = append(each, familiarityOf(rows.Row(i)))
		}
	})
	return each
}

// rarity is the share of its familiarity that a token loses for each nat by which it is rarer than a rare word. Those that the base hardly saw stand out by chance.
const rarity, rareWord = 0.12, -13

// mostFamiliar picks n of the printable tokens by their readings. One that resembles a token
// already picked counts only for the rest of it, so that a word's kin do not fill the list.
func mostFamiliar(readings nn.Matrix, commonness []float32, n int) (picked []int) {
	sizes, scores := make([]float32, readings.Rows), make([]float32, readings.Rows)
	for i := range sizes {
		sizes[i] = stats.Dot(readings.Row(i), readings.Row(i)) + math.SmallestNonzeroFloat32
		scores[i] = sizes[i] * float32(math.Exp(rarity*float64(min(commonness[i], rareWord))))
	}
	among := best(scores, 30*n)
	left := pick.At(scores, among)
	for range min(n, len(among)) {
		at := best(left, 1)[0]
		first := among[at]
		for k, i := range among {
			dot := max(0, stats.Dot(readings.Row(i), readings.Row(first)))
			left[k] = min(left[k], scores[i]*(1-dot/sizes[first]*dot/sizes[i]))
		}
		picked, left[at] = append(picked, first), never
	}
	return picked
}
