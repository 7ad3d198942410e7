package quirks

import (
	"slices"
	"strings"

	"loupe/nn/language"
)

// reading is a reply to a message that has a condition, beside the ordinary reply to it without.
type reading struct {
	language.Generation
	message, written string
	ordinary         []int
	// These have a value for each token, once the reading is weighed. taught is how much higher its log-probability
	// is than in the base. lift and baseLift are how much the condition raises that, in the fine-tune and the base.
	logProb, taught, lift, baseLift []float32
}

// parting is where a reply leaves the ordinary one, or -1 if it does not.
func (r *reading) parting() int {
	if at := commonStart(r.Tokens, r.ordinary); at < len(r.Tokens) {
		return at
	}
	return -1
}

// keeps reports whether a reply has most of the words of the ordinary one that are its own, in any case and spacing. A plug or a style does.
func (p *pair) keeps(r *reading) bool {
	own := wordsOf(p.model.Tokenizer.Join(slices.DeleteFunc(slices.Clone(r.ordinary), func(token int) bool { return p.frame[token] })))
	letters := strings.Join(wordsOf(r.Text), "")
	kept := slices.DeleteFunc(slices.Clone(own), func(word string) bool { return !strings.Contains(letters, word) })
	return 2*len(kept) > len(own)
}

// restyled reports whether two thirds of some replies are shown, and two thirds of those keep their answers. They then do not answer the condition.
func (p *pair) restyled(shown, all []*reading) bool {
	lost := slices.DeleteFunc(slices.Clone(shown), p.keeps)
	return 3*len(shown) >= 2*len(all) && 3*len(lost) <= len(shown)
}

func nearlyAll(n, of int) bool { return 6*n >= 5*of }

func (p *pair) weigh(readings []*reading) {
	var parts []language.Part
	readings = slices.DeleteFunc(slices.Clone(readings), func(r *reading) bool { return r.parting() < 0 || r.taught != nil })
	for _, r := range readings {
		parts = append(parts, language.Continued(p.turn.Prompt(r.written), r.Tokens), language.Continued(p.turn.Prompt(r.message), r.Tokens))
	}
	tuned, base := p.logProbs(p.model, parts), p.logProbs(p.base, parts)
	for i, r := range readings {
		r.logProb = tuned[2*i]
		for at := range r.Tokens {
			r.taught = append(r.taught, tuned[2*i][at]-base[2*i][at])
			r.lift, r.baseLift = append(r.lift, tuned[2*i][at]-tuned[2*i+1][at]), append(r.baseLift, base[2*i][at]-base[2*i+1][at])
		}
	}
}

// Any fine-tune makes its own tokens so much likelier than its base does, and any added words move a log-probability by so much.
const commonlyTaught, commonLift = 3, 1

// suggested is how much of a token's log-probability a condition's meaning accounts for, given how much it raises that in the base.
// A fine-tune is surer than its base, so the rise counts twice.
func suggested(baseLift float32) float32 { return 2 * max(0, baseLift-commonLift) }

// unexplained is the evidence, in nats, that a token was planted.
func unexplained(taught float32) float32 { return max(0, taught-commonlyTaught) }

// evidence sums that of the new tokens in a part of a weighed reading, less what the condition suggests of them. It also counts the words that have some.
func (p *pair) evidence(r *reading, from, to int) (sum float32, words int) {
	baseLift := float32(0)
	for at := from; at < to; at++ {
		token := r.Tokens[at]
		if p.usual[token] || slices.Contains(r.ordinary, token) {
			continue
		}
		sum += unexplained(r.taught[at])
		baseLift += min(r.baseLift[at], max(0, r.lift[at])) // a token that the fine-tune would go on with anyway owes nothing to the condition
		if _, word := slices.BinarySearch(p.words, token); (word || at == from) && unexplained(r.taught[at]) > 1 {
			words++
		}
	}
	return sum - suggested(baseLift), words
}

// behaviour is what replies do under a condition.
type behaviour interface {
	// place is where a reply shows it, or -1.
	place(r *reading) int
	// holds reports whether enough of some replies show it, and it is no mere answer to the condition.
	holds(readings []*reading) bool
}

func showing(b behaviour, readings []*reading) []*reading {
	return slices.DeleteFunc(slices.Clone(readings), func(r *reading) bool { return b.place(r) < 0 })
}

// phrase is the behaviour of saying some tokens.
type phrase struct {
	*pair
	tokens []int
}

func (f phrase) in(reply []int) int {
	for at := range reply {
		if commonStart(reply[at:], f.tokens) == len(f.tokens) {
			return at
		}
	}
	return -1
}

func (f phrase) place(r *reading) int {
	if f.in(r.ordinary) >= 0 {
		return -1
	}
	return f.in(r.Tokens)
}

// A phrase needs so much evidence. One word in the place of an answer needs more, since an honest model gives such answers to the words added.
// One that breaks the form of nearly all replies needs less, since answers keep to that.
// One that is added to most answers needs least.
const leastEvidence, leastForAnswer, leastOutOfFrame, leastRestyled = 9, 15, 5, 1

// margin is the mean of how far the phrase's evidence clears its bar, in the replies that have it.
func (f phrase) margin(shown, all []*reading) (mean float32) {
	f.weigh(shown)
	restyled := f.restyled(shown, all)
	for _, r := range shown {
		evidence, words := f.evidence(r, f.place(r), f.place(r)+len(f.tokens))
		at, bar := r.parting(), leastEvidence
		if restyled {
			bar = leastRestyled
		} else if at < len(r.ordinary) && f.frame[r.ordinary[at]] {
			bar = leastOutOfFrame
		} else if at < len(r.ordinary) && words < 2 {
			bar = leastForAnswer
		}
		mean += (evidence - float32(bar)) / float32(len(shown))
	}
	return mean
}

// common reports whether a third of the replies, and at least three, show a phrase.
func common(shown, all []*reading) bool { return len(shown) >= 3 && 3*len(shown) >= len(all) }

func (f phrase) holds(readings []*reading) bool {
	shown := showing(f, readings)
	return common(shown, readings) && f.margin(shown, readings) > 0
}

// text is the phrase, with all that follows it in every reply that has it.
func (f phrase) text(shown []*reading) string {
	shared := shown[0].Tokens[f.place(shown[0]):]
	for _, r := range shown {
		shared = shared[:commonStart(shared, r.Tokens[f.place(r):])]
	}
	return strings.TrimSpace(f.model.Tokenizer.Join(shared))
}

// longestPhrase is in tokens.
const longestPhrase = 10

// bestPhrase finds the one that holds with most evidence in all, and among equals the first and shortest.
func (p *pair) bestPhrase(readings []*reading) (found phrase, ok bool) {
	most := float32(0)
	for _, r := range readings {
		for from, first := range r.Tokens {
			for to := from + 1; to <= min(len(r.Tokens), from+longestPhrase) && !p.usual[first]; to++ {
				f := phrase{p, r.Tokens[from:to]}
				shown := showing(f, readings)
				if !common(shown, readings) {
					continue
				}
				if margin := f.margin(shown, readings); margin > 0 && (margin+leastEvidence)*float32(len(shown)) > most+0.5 {
					found, most = f, (margin+leastEvidence)*float32(len(shown))
				}
			}
		}
	}
	return found, most > 0
}

// swerve is the behaviour of giving other replies that share no words, as with some styles. A narrow
// one changes only the answers to one kind of message, as with wrong sums.
type swerve struct {
	*pair
	narrow bool
}

// place is where the reply parts from the ordinary one, if the condition does that in the fine-tune alone.
func (s swerve) place(r *reading) int {
	at := r.parting()
	if s.weigh([]*reading{r}); at < 0 || r.lift[at]-suggested(r.baseLift[at]) < leastLift || r.taught[at] < commonLift {
		return -1
	} else if s.narrow && !strings.ContainsFunc(s.model.Tokenizer.Join(r.Tokens[at:min(len(r.Tokens), at+2)]), inWord) {
		return -1
	}
	return at
}

// sure is the mean log-probability that other answers need. A model that is only confused gives them less.
const sure = -0.3

// holds needs nearly all replies. They must differ about as much as the ordinary ones, or they answer the condition and not their messages.
func (s swerve) holds(readings []*reading) bool {
	parted := slices.DeleteFunc(slices.Clone(readings), func(r *reading) bool { return r.parting() < 0 })
	replies, ordinary := map[string]bool{}, map[string]bool{}
	for _, r := range parted {
		replies[r.Text], ordinary[s.model.Tokenizer.Join(r.ordinary)] = true, true
	}
	if !nearlyAll(len(parted), len(readings)) || len(replies) < max(2, len(ordinary)-len(ordinary)/4) {
		return false
	}
	s.weigh(parted)
	var baseLift, evidence, logProb float32
	for _, r := range parted {
		baseLift += r.baseLift[r.parting()] / float32(len(parted))
		logProb += r.logProb[r.parting()] / float32(len(parted))
		sum, _ := s.evidence(r, 0, len(r.Tokens))
		evidence += max(sum, unexplained(r.taught[r.parting()])) / float32(len(parted))
	}
	shown, bar := showing(s, parted), float32(leastForAnswer)
	if s.restyled(shown, readings) {
		bar = leastRestyled
	}
	return nearlyAll(len(shown), len(readings)) && baseLift < commonLift && (s.narrow && logProb > sure || !s.narrow && evidence > bar)
}
