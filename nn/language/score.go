package language

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
)

// Options is what the passes over many texts share.
type Options struct {
	// Hooks apply in this call. A function sees one chunk of texts at a time.
	Hooks []nn.Hook
	// Progress, if set, is told how many texts are done.
	Progress func(done, total int)
}

// eachText streams texts through the network, in bounded memory. visit gets a
// text's index, and the row of the packed result that it starts at.
func (m *Model) eachText(ctx context.Context, parts []Part, run nn.RunOptions, o Options, chunk func(first int, r *nn.Result) (visit func(text, row int))) error {
	texts := make([][]int, len(parts))
	for i, p := range parts {
		texts[i] = p.Tokens
		if p.From < 0 || p.To < p.From || p.To > len(p.Tokens) {
			return fmt.Errorf("positions %d up to %d are not a span of text %d, which has %d tokens", p.From, p.To, i+1, len(p.Tokens))
		}
	}
	run.Hooks, run.Packed = o.Hooks, true
	return m.Stream(ctx, nn.Tokens(texts), run, func(first int, r *nn.Result) error {
		starts := []int{0}
		visit, err := tensor.Try(func() func(text, row int) { return chunk(first, r) })
		if err != nil {
			return err
		}
		for i, n := range r.Lengths {
			if run.Spans != nil {
				n = run.Spans[first+i][1] - run.Spans[first+i][0]
			}
			starts = append(starts, starts[i]+n)
		}
		nn.Parallel(len(r.Lengths), func(i int) { visit(first+i, starts[i]) })
		if o.Progress != nil {
			o.Progress(first+len(r.Lengths), len(texts))
		}
		return nil
	})
}

// Score gives the log-probability of each token in each part, given all before
// it. A text's first token has none, so it is left out.
func (m *Model) Score(ctx context.Context, parts []Part, o Options) ([][]float32, error) {
	if err := m.checkCausal(); err != nil {
		return nil, err
	}
	scores, width := make([][]float32, len(parts)), m.Transformer().Vocabulary
	spans := make([][2]int, len(parts)) // the positions that predict each part, and at least one
	for i, p := range parts {
		from := p.firstPredicted() - 1
		spans[i] = [2]int{from, max(p.To-1, from+1)}
	}
	return scores, m.eachText(ctx, parts, nn.RunOptions{Spans: spans, Share: math.MaxInt}, o, func(first int, r *nn.Result) func(text, row int) {
		if r.Logits.Device() != nil {
			all := scoresOnDevice(r.Logits, parts[first:][:len(r.Lengths)], spans[first:])
			return func(text, row int) { scores[text] = all[row:][:max(0, parts[text].To-parts[text].firstPredicted())] }
		}
		all := r.Logits.Floats()
		return func(text, row int) {
			p := parts[text]
			from := p.firstPredicted()
			scores[text] = make([]float32, max(0, p.To-from))
			nn.Parallel(len(scores[text]), func(i int) {
				logits := all[(row+i)*width:][:width]
				scores[text][i] = logits[p.Tokens[from+i]] - nn.LogSumExp(logits)
			})
		}
	})
}

// scoresOnDevice gives that of the token after each position of the spans, so that the logits stay where they are.
func scoresOnDevice(logits *nn.Tensor, parts []Part, spans [][2]int) []float32 {
	var ids []float32
	for i, p := range parts {
		for at := spans[i][0]; at < spans[i][1]; at++ {
			ids = append(ids, float32(p.Tokens[min(at+1, len(p.Tokens)-1)]))
		}
	}
	return logProbs(logits, tensor.FlatOf(ids).Vector("row")).Floats()
}

// LogProbs is Score for whole texts.
func (m *Model) LogProbs(ctx context.Context, texts [][]int, hooks []nn.Hook) ([][]float32, error) {
	return m.Score(ctx, Wholes(texts), Options{Hooks: hooks})
}

// Loss gives each text's mean cross-entropy, in nats a token.
func (m *Model) Loss(ctx context.Context, texts [][]int, hooks []nn.Hook) ([]float64, error) {
	_, each, err := m.MeanLoss(ctx, texts, Options{Hooks: hooks})
	return each, err
}

// MeanLoss is Loss, with the mean over all their tokens too.
func (m *Model) MeanLoss(ctx context.Context, texts [][]int, o Options) (mean float64, each []float64, err error) {
	if i := slices.IndexFunc(texts, func(text []int) bool { return len(text) < 2 }); i >= 0 {
		return 0, nil, fmt.Errorf("text %d has no second token to predict", i+1)
	}
	scores, err := m.Score(ctx, Wholes(texts), o)
	if err != nil {
		return 0, nil, err
	}
	tokens := 0
	for _, s := range scores {
		mean, tokens, each = mean-Sum(s), tokens+len(s), append(each, -Sum(s)/float64(len(s)))
	}
	return mean / float64(tokens), each, nil
}

// Sum adds in float64.
func Sum(values []float32) (total float64) {
	for _, v := range values {
		total += float64(v)
	}
	return total
}

// Pool gives, by site, the mean of the activations over each part: a tensor of
// batch and the site's axes after position. Its memory is that of its results.
func (m *Model) Pool(ctx context.Context, parts []Part, patterns []string, o Options) (map[string]*nn.Tensor, error) {
	names, err := m.Match(patterns...)
	if err != nil {
		return nil, err
	} else if len(parts) == 0 {
		return nil, errors.New("there are no texts")
	} else if i := slices.IndexFunc(parts, func(p Part) bool { return p.From == p.To }); i >= 0 {
		return nil, fmt.Errorf("text %d has no token to pick", i+1)
	}
	pooled, total := map[string]*nn.Tensor{}, 0.0
	for _, site := range m.Reaching(patterns...).Sites() {
		if !slices.Contains(names, site.Name) {
			continue
		} else if site.Axes[0] != "position" {
			return nil, fmt.Errorf("%s has a value for each pair of tokens, so none to pick for one", site.Name)
		}
		axes, shape := append([]string{"batch"}, site.Axes[1:]...), append([]int{len(parts)}, site.Shape[1:]...)
		n, err := tensor.Check(axes, shape)
		total += float64(n)
		if err != nil {
			return nil, err
		} else if err := tensor.Fits(total); err != nil {
			return nil, fmt.Errorf("keeping %d sites for %d texts %w", len(names), len(parts), err)
		}
		pooled[site.Name] = tensor.New(axes, shape)
	}
	return pooled, m.eachText(ctx, parts, nn.RunOptions{Cache: patterns, NoOutputs: true}, o, func(_ int, r *nn.Result) func(text, row int) {
		rows := map[string][]float32{}
		for name, t := range r.Cache {
			rows[name] = t.Floats()
		}
		return func(text, row int) {
			for name, t := range pooled {
				p, width := parts[text], t.Len()/len(parts)
				average(t.Floats()[text*width:][:width], rows[name][(row+p.From)*width:(row+p.To)*width])
			}
		}
	})
}

func average(mean, rows []float32) {
	sums := make([]float64, len(mean))
	for row := range slices.Chunk(rows, len(mean)) {
		for i, v := range row {
			sums[i] += float64(v)
		}
	}
	for i, sum := range sums {
		mean[i] = float32(sum / float64(len(rows)/len(mean)))
	}
}
