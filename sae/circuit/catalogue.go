package circuit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/sae"
)

// CatalogueOptions says how behaviours are found. Zero values stand for the defaults.
type CatalogueOptions struct {
	// Contexts is the most that are clustered: 400.
	Contexts int
	// Confidence is the least chance that the model gives a context's answer: 0.25.
	Confidence float64
	Behaviours int // 8
	// Examples is the most contexts that a circuit is found on, 8, and Nodes the most in it, 40.
	Examples, Nodes int
	Steps           int // of integrated gradients
	Seed            uint64
	// Token gives a token's text. A language model needs it.
	Token    func(id int) string
	Progress func(share float64)
}

// Limits of a catalogue.
const (
	MaxContexts  = 100_000
	leastCluster = 4
	mostHeldOut  = 32
	// A context is known by so many features, those with the largest effects.
	signatureSize = 128
)

// Catalogue finds behaviours with no labels. A context is a game's state with the policy's
// likeliest action, or the start of a text with the token that follows. Those that the model
// is sure of are clustered by their features' linear effects on the answer. A circuit
// is found against random other examples, since against zeros it would be mostly features that
// every context needs. The largest cluster comes first, and those of under four contexts are left out.
func Catalogue(ctx context.Context, s *sae.Set, examples []sae.Example, o CatalogueOptions) (found []*Behaviour, err error) {
	o.Contexts, o.Behaviours, o.Examples, o.Nodes = cmp.Or(o.Contexts, 400), cmp.Or(o.Behaviours, 8), cmp.Or(o.Examples, 8), cmp.Or(o.Nodes, 40)
	o.Confidence = cmp.Or(o.Confidence, 0.25)
	if o.Behaviours < 2 || o.Contexts < leastCluster*o.Behaviours || o.Contexts > MaxContexts || min(o.Examples, o.Nodes) < 1 {
		return nil, fmt.Errorf("a catalogue needs at least 2 behaviours, and from %d contexts for each up to %d in all, but has %d and %d", leastCluster, MaxContexts, o.Behaviours, o.Contexts)
	}
	progress := func(from, to float64) func(float64) {
		if o.Progress == nil {
			return nil
		}
		return func(share float64) { o.Progress(from + share*(to-from)) }
	}
	rng := seeded.Rand(o.Seed, 0xca7a)
	contexts, answers, err := sureContexts(ctx, s, examples, o, rng)
	if err != nil {
		return nil, err
	}
	signatures, size, err := signaturesOf(ctx, s, contexts, answers, progress(0, 0.3))
	if err != nil {
		return nil, err
	}
	clusters := slices.DeleteFunc(cluster(signatures, size, o.Behaviours, rng), func(members []int) bool { return len(members) < leastCluster })
	if len(clusters) < 2 {
		return nil, fmt.Errorf("the %d contexts make only %d cluster of at least %d: give more varied data", len(contexts), len(clusters), leastCluster)
	}
	names := AnswerNames(contexts, answers, o.Token)
	copies := sae.Copies(contexts)
	for i, members := range clusters {
		b := &Behaviour{Contexts: len(members)}
		rng.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		n := min(o.Examples, len(members)/2)
		own, held := members[:n], copies.Apart(members[n:], members[:n])
		if len(held) == 0 {
			continue // nothing would test its circuit
		}
		held = held[:min(len(held), mostHeldOut)]
		b.Circuit, err = Find(ctx, s, pick.At(contexts, own), Options{Most: o.Nodes, EffectOptions: EffectOptions{
			Metric: Likelihood(pick.At(answers, own)), Pairs: strangers(pick.At(contexts, own), examples, rng), Steps: o.Steps,
			Progress: progress(0.3+0.7*float64(i)/float64(len(clusters)), 0.3+0.7*float64(i+1)/float64(len(clusters)))}})
		if err != nil {
			return nil, err
		}
		b.Name, b.Answers = fmt.Sprint(len(found)+1, ": ", commonest(pick.At(names, members))), pick.At(names, own)
		b.HeldOut, b.tested, b.answers = len(held), pick.At(contexts, held), pick.At(answers, held)
		if err := b.findSupport(ctx, pick.At(answers, own)); err != nil {
			return nil, err
		}
		found = append(found, b)
	}
	if len(found) < 2 {
		return nil, fmt.Errorf("the %d contexts are mostly copies, which leaves %d behaviours that can be tested: give more varied data", len(contexts), len(found))
	}
	return found, compare(ctx, found, rng)
}

// AnswerNames spells each example's answer: a token, or an action.
func AnswerNames(examples []sae.Example, answers []int, token func(id int) string) []string {
	names := make([]string, len(answers))
	for i, answer := range answers {
		if state := examples[i].State; state != nil {
			names[i] = sae.ActionName(state, answer)
		} else {
			names[i] = token(answer)
		}
	}
	return names
}

// commonest lists the first three answers by their shares, and after the first only those of a tenth or more.
func commonest(answers []string) string {
	counts := map[string]int{}
	for _, answer := range answers {
		counts[answer]++
	}
	ranked := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(ranked, func(a, b string) int { return counts[b] - counts[a] })
	var parts []string
	for i, answer := range ranked[:min(3, len(ranked))] {
		if i == 0 || 10*counts[answer] >= len(answers) {
			parts = append(parts, fmt.Sprintf("%q %d%%", answer, 100*counts[answer]/len(answers)))
		}
	}
	return strings.Join(parts, ", ")
}

// sureContexts takes at most one from each example.
func sureContexts(ctx context.Context, s *sae.Set, examples []sae.Example, o CatalogueOptions, rng *rand.Rand) (contexts []sae.Example, answers []int, err error) {
	if _, err := sae.Input(s.Model, examples); err != nil {
		return nil, nil, err
	}
	find := sureMoves
	if examples[0].IsText() {
		find = sureTokens
	}
	for some := range slices.Chunk(examples, 64) {
		if len(contexts) >= o.Contexts {
			break
		}
		options, err := find(ctx, s, some, float32(math.Log(o.Confidence)))
		if err != nil {
			return nil, nil, err
		}
		for _, list := range options {
			if len(list) > 0 && len(contexts) < o.Contexts {
				chosen := list[rng.IntN(len(list))]
				contexts, answers = append(contexts, chosen.Example), append(answers, chosen.answer)
			}
		}
	}
	if len(contexts) < leastCluster*o.Behaviours {
		return nil, nil, fmt.Errorf("the model gives its answer a chance of %g in only %d of %d examples, and %d behaviours need %d: give more, or lower the confidence",
			o.Confidence, len(contexts), len(examples), o.Behaviours, leastCluster*o.Behaviours)
	}
	return contexts, answers, nil
}

type answered struct {
	sae.Example
	answer int
}

// sureTokens lists, for each text, the starts of it whose next token has at least some log-probability.
func sureTokens(ctx context.Context, s *sae.Set, texts []sae.Example, least float32) ([][]answered, error) {
	scores, err := (&language.Model{Model: s.Model}).LogProbs(ctx, sae.Tokens(texts), nil)
	lists := make([][]answered, len(scores))
	for i, text := range scores {
		for k := 1; k < len(text); k++ { // the score of token k + 1; the first token alone has no nodes
			if text[k] >= least {
				lists[i] = append(lists[i], answered{sae.Example{Tokens: texts[i].Tokens[:k+1]}, texts[i].Tokens[k+1]})
			}
		}
	}
	return lists, err
}

// sureMoves lists each state with its likeliest action, if that has at least some log-probability.
func sureMoves(ctx context.Context, s *sae.Set, states []sae.Example, least float32) ([][]answered, error) {
	answers, err := Answers(ctx, s.Model, states)
	if err != nil {
		return nil, err
	}
	scores, err := likelihoods(ctx, s, states, answers, nil)
	lists := make([][]answered, len(scores))
	for i, score := range scores {
		if score >= float64(least) {
			lists[i] = []answered{{states[i], answers[i]}}
		}
	}
	return lists, err
}

// strangers pairs each context with a random example, cut to its length.
func strangers(contexts, examples []sae.Example, rng *rand.Rand) []sae.Example {
	pairs := make([]sae.Example, len(contexts))
	for i, e := range contexts {
		long := slices.DeleteFunc(slices.Clone(examples), func(other sae.Example) bool { return len(other.Tokens) < len(e.Tokens) }) // its own text is
		pairs[i] = long[rng.IntN(len(long))]
		if e.State == nil {
			pairs[i].Tokens = slices.Concat(e.Tokens[:1], pairs[i].Tokens[1:len(e.Tokens)])
		}
	}
	return pairs
}

// signaturesOf gives each context's largest effects, as a vector in a space of some size.
func signaturesOf(ctx context.Context, s *sae.Set, contexts []sae.Example, answers []int, progress func(float64)) (signatures [][]sae.Entry, size int, err error) {
	index := map[sae.Node]int32{}
	_, err = Attribute(ctx, s, contexts, EffectOptions{Metric: Likelihood(answers), Method: nn.Linear, Progress: progress, Each: func(_ int, nodes []Scored) {
		var signature []sae.Entry
		for _, n := range Largest(slices.DeleteFunc(nodes, func(n Scored) bool { return n.Feature == sae.ErrorNode }), signatureSize, 0) {
			if _, known := index[n.Node]; !known {
				index[n.Node] = int32(len(index))
			}
			signature = append(signature, sae.Entry{Index: index[n.Node], Value: n.Effect})
		}
		signatures = append(signatures, signature)
	}})
	return signatures, len(index), err
}
