package language

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"loupe/internal/parallel"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/stats"
)

// GenerateOptions says how to continue texts.
type GenerateOptions struct {
	// Hooks apply to the prompt, and then to each new token as it is read. An edit
	// whose value has positions, as a cache's has, changes only the prompt's.
	// Progress counts tokens.
	Options
	// Tokens is the most that a text gains. It also ends where the model's context does.
	Tokens int
	// Temperature divides the logits. 0 takes the likeliest token.
	Temperature float64
	// TopK and TopP, if not 0, keep so many of the likeliest tokens, and then
	// the fewest that hold that share of the probability.
	TopK int
	TopP float64
	// Seed and a text's place in the batch decide its draws.
	Seed uint64
	// Stop lists strings that end a text, and are cut from it.
	Stop []string
	// Sites lists patterns for the activations to keep.
	Sites []string
}

// Generation is what followed a prompt.
type Generation struct {
	Text   string
	Tokens []int // less an EOS, but with those that spell a Stop
	// Ended is "eos", "stop", "length" or "context".
	Ended string
	// Cache has the Sites at each token that was read: the prompt's, and then all that were drawn but the last.
	Cache map[string]*nn.Tensor `json:"-"`
}

// pastTokens bounds the keys and values that are kept at once.
const pastTokens = 1 << 14

// Generate continues each prompt, with a key-value cache.
func (m *Model) Generate(ctx context.Context, prompts [][]int, o GenerateOptions) ([]Generation, error) {
	if len(prompts) == 0 || o.Tokens < 1 || slices.Contains(o.Stop, "") {
		return nil, errors.New("generating needs a prompt, at least one token to add, and no empty string to stop at")
	} else if err := m.checkCausal(); err != nil {
		return nil, err
	}
	out := make([]Generation, len(prompts))
	for first, end := 0, 0; first < len(prompts); first = end {
		// An ended text is still fed while its group goes on, so one that may fill the context goes alone.
		fits := func(i int) bool { return len(prompts[i])+o.Tokens <= m.room(len(prompts[i])) }
		end++
		for tokens := 0; end < len(prompts) && tokens < pastTokens && fits(first) && fits(end); end++ {
			tokens += len(prompts[end]) + o.Tokens
		}
		if m.EditsEachText(o.Hooks) { // its value is for the whole batch
			end = len(prompts)
		}
		group := o
		group.Progress = func(step, _ int) {
			if o.Progress != nil {
				o.Progress(first*o.Tokens+step*(end-first), len(prompts)*o.Tokens)
			}
		}
		if err := m.generate(ctx, prompts[first:end], first, out[first:end], group); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// room is the length that a prompt may grow to. Past LongFrom, the cache of a shorter one would be stale.
func (m *Model) room(prompt int) int {
	t := m.Transformer()
	if prompt <= t.LongFrom {
		return min(t.LongFrom, t.Context)
	}
	return t.Context
}

func (m *Model) generate(ctx context.Context, prompts [][]int, first int, out []Generation, o GenerateOptions) error {
	past, next, draws := nn.NewKVCache(len(prompts)), slices.Clone(prompts), make([]*rand.Rand, len(prompts))
	for i := range draws {
		draws[i] = seeded.Rand(o.Seed, uint64(first+i))
	}
	watched := make(watcher, len(prompts))
	sites, err := m.Match(o.Sites...)
	if err != nil {
		return err
	}
	o.Hooks = slices.Concat(o.Hooks, watched.hooks(sites, out))
	for step := 1; slices.ContainsFunc(out, func(g Generation) bool { return g.Ended == "" }); step++ {
		r, err := m.Run(ctx, nn.Tokens(next), nn.RunOptions{Hooks: o.Hooks, KVCache: past, At: []int{-1}})
		if err != nil {
			return err
		}
		all, width := r.Logits.Floats(), r.Logits.Size("token")
		err = parallel.Try(ctx, len(out), func(i int) error {
			logits := all[i*width:][:width]
			if out[i].Ended != "" {
				return nil
			}
			top := tensor.Must(tensor.From(logits, []string{"token"}, []int{width})).Total(tensor.Max)
			if !stats.Finite(top) {
				return fmt.Errorf("the logits of text %d are not finite after %d new tokens", first+i+1, step-1)
			}
			next[i] = []int{o.choose(logits, float32(top), draws[i])}
			m.extend(&out[i], next[i][0], len(prompts[i]), o)
			return nil
		})
		if err != nil {
			return err
		}
		o.Progress(step, o.Tokens)
	}
	for i := range out {
		out[i].Text = strings.ToValidUTF8(out[i].Text, "\uFFFD")
	}
	return watched.finish(out)
}

func (m *Model) extend(g *Generation, id, prompt int, o GenerateOptions) {
	if slices.Contains(m.EOS, id) {
		g.Ended = "eos"
		return
	}
	g.Tokens, g.Text = append(g.Tokens, id), g.Text+m.Tokenizer.Piece(id)
	if len(g.Tokens) == o.Tokens {
		g.Ended = "length"
	} else if prompt+len(g.Tokens) > m.room(prompt) {
		g.Ended = "context"
	}
	cut := len(g.Text)
	for _, stop := range o.Stop {
		if at := strings.Index(g.Text, stop); at >= 0 {
			cut, g.Ended = min(cut, at), "stop"
		}
	}
	g.Text = g.Text[:cut]
}

// choose may overwrite logits, whose greatest is top.
func (o GenerateOptions) choose(logits []float32, top float32, draw *rand.Rand) int {
	if o.Temperature == 0 {
		return slices.Index(logits, top)
	}
	for i, v := range logits {
		logits[i] = float32(float64(v-top) / o.Temperature)
	}
	tensor.Softmax(logits, logits)
	var ids []int
	mass := Sum(logits)
	if o.TopK > 0 {
		ids = best(logits, o.TopK)
		mass = massOf(logits, ids)
	}
	if o.TopP > 0 && o.TopP < 1 {
		if o.TopK == 0 {
			ids = likeliest(logits, o.TopP*mass)
		}
		kept, enough := 0, o.TopP*mass
		for mass = 0; kept < len(ids) && mass < enough; kept++ {
			mass += float64(logits[ids[kept]])
		}
		ids = ids[:kept]
	}
	left := draw.Float64() * mass
	for i := 0; i < len(ids) || ids == nil && i < len(logits); i++ {
		id := i
		if ids != nil {
			id = ids[i]
		}
		if left -= float64(logits[id]); left < 0 {
			return id
		}
	}
	return best(logits, 1)[0] // rounding left a crumb
}

// likeliest lists ids as best does, until they hold at least some mass. It sorts few beyond those.
func likeliest(probabilities []float32, mass float64) []int {
	const dropped = 20 // of a float's bits, which order as it does
	var masses [1 << (32 - dropped)]float64
	for _, p := range probabilities {
		masses[math.Float32bits(p)>>dropped] += float64(p)
	}
	least := uint32(len(masses) - 1)
	for ; least > 0 && masses[least] < mass*(1+1e-9); least-- {
		masses[least-1] += masses[least]
	}
	var keys []uint64
	for id, p := range probabilities {
		if bits := math.Float32bits(p); bits>>dropped >= least {
			keys = append(keys, uint64(^bits)<<32|uint64(id))
		}
	}
	slices.Sort(keys)
	ids := make([]int, len(keys))
	for i, key := range keys {
		ids[i] = int(uint32(key))
	}
	return ids
}

func massOf(probabilities []float32, ids []int) (mass float64) {
	for _, id := range ids {
		mass += float64(probabilities[id])
	}
	return mass
}
