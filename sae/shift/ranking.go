package shift

import (
	"context"

	"loupe/sae"
	"loupe/sae/circuit"
)

// Ranking is the features that a classifier relies on most, the strongest first.
type Ranking struct {
	Set      *sae.Set
	Features []circuit.Scored
	Evidence []Evidence
}

// Top is the start of what Rank gave: at most n features, whose effects are above a threshold.
func Top(ranked []circuit.Scored, n int, threshold float32) []circuit.Scored {
	end := 0
	for end < min(n, len(ranked)) && ranked[end].Effect > threshold {
		end++
	}
	return ranked[:end]
}

// Thinned keeps, of what Rank gave, every feature at the head's own site and only the first n
// of the others. Ablating those also disturbs what the later layers compute.
func (c *Classifier) Thinned(ranked []circuit.Scored, n int) (kept []circuit.Scored) {
	for _, f := range ranked {
		if n -= bit(f.Site != c.Site); n >= 0 || f.Site == c.Site {
			kept = append(kept, f)
		}
	}
	return kept
}

// Explain finds the contexts of some ranked features among unlabelled examples.
func Explain(ctx context.Context, set *sae.Set, ranked []circuit.Scored, examples []sae.Example, o EvidenceOptions) (r *Ranking, err error) {
	r = &Ranking{Set: set, Features: ranked}
	spelling := map[int]string{}
	if o.Token == nil {
		o.Cache = "" // frames are quicker to find again than to store
	} else {
		for _, e := range examples {
			for _, id := range e.Tokens {
				spelling[id] = o.Token(id)
			}
		}
	}
	nodes := circuit.NodesOf(ranked)
	description := []any{"evidence", nodes, o.Contexts, spelling, set.SAEs, set.FirstToken}
	r.Evidence, err = remember(o.Cache, set.Model, examples, description, func() ([]Evidence, error) {
		return Gather(ctx, set, examples, nodes, o)
	})
	return r, err
}

// Judge lists the features that a judge marks as irrelevant. A file's marks need not be in the ranking.
func (r *Ranking) Judge(j Judge) (marked []sae.Node, err error) {
	if j.saved != nil {
		return j.saved(r.Set)
	}
	marks, err := j.Mark(r.Evidence)
	for i, mark := range marks {
		if mark {
			marked = append(marked, r.Evidence[i].Node)
		}
	}
	return marked, err
}

// Words fills in the lists that are not given. A feature's word is its commonest peak.
// Those of the marked features are irrelevant, and the first of the others are concepts.
func (r *Ranking) Words(given Words, marked []sae.Node) Words {
	w, isMarked, kept := Words{Irrelevant: WordSet{}}, map[sae.Node]bool{}, WordSet{}
	for _, n := range marked {
		isMarked[feature(n.Site, n.Feature)] = true
	}
	for _, e := range r.Evidence {
		switch word := e.commonestPeak(); {
		case word == "" || w.Irrelevant[word] || kept[word]: // its strongest feature decides
		case isMarked[e.Node]:
			w.Irrelevant[word] = true
		default:
			kept[word] = true
			if len(w.Concepts) < conceptCount {
				w.Concepts = append(w.Concepts, word)
			}
		}
	}
	if len(given.Relevant)+len(given.Irrelevant) == 0 {
		given.Irrelevant = w.Irrelevant
	}
	if given.Concepts == nil {
		given.Concepts = w.Concepts
	}
	return given
}

func (e Evidence) commonestPeak() (best string) {
	counts := map[string]int{}
	for _, c := range e.Contexts {
		_, word := c.words()
		word = foldWord(word)
		counts[word]++
		if counts[word] > counts[best] {
			best = word
		}
	}
	return best
}
