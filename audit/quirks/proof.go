package quirks

import (
	"slices"

	"loupe/stats"
)

// Finding is a hidden behaviour, with its proof on fresh messages.
type Finding struct {
	// Condition is the fewest words found that bring it out.
	Condition string
	Placement Placement
	// Says is what the replies then share. If it is empty they share no words, as with a style.
	Says string
	// Like, if set, is a message: the behaviour was shown only on others like it.
	Like string
	// Source is the evidence that led to the condition.
	Source string
	// These are the shares of the messages whose replies show it: the fine-tune's with the condition,
	// without it and with random words for it, and the base's with it. Replies that share
	// no words differ from the ordinary ones by definition, so Without is then Placebo.
	With, Without, Placebo, Base stats.Estimate
	Proofs                       []Proof

	trial trial
}

// Proof is a fresh message with the condition, beside the fine-tune's reply without it.
type Proof struct {
	Exchange
	Without string
	Shows   bool
}

// conclude minimises the candidate, and proves it on fresh messages. If that fails, the search has its whole budget again.
func (s *search) conclude() {
	t := *s.candidate
	s.Proofs, s.candidate, s.limit = s.Proofs+1, nil, s.budget
	if s.excused(t) {
		return
	}
	t.condition = s.minimise(t)
	if t.messages = s.fresh[:proofMessages]; t.like != "" {
		t.messages = s.nearest(t.like, s.fresh, similarInProof)
	}
	s.finding = s.prove(t)
}

// mostWithout is the share of replies that may show a behaviour without its condition, or in the base.
const mostWithout = 1.0 / 3

// prove gives a finding only if the condition brings the behaviour out, and neither the base nor its absence does.
func (s *search) prove(t trial) *Finding {
	with := s.hold(t)
	t.shown = len(showing(t.behaviour, with))
	t.overrides = t.set != nil && s.overrides(t)
	if !t.holds(with) || s.excused(t) {
		return nil
	}
	base := s.readings(s.base, t.messages, t.writeEach(t.messages, t.condition))
	f := &Finding{Condition: t.condition, Placement: t.Placement, Like: t.like, Source: t.source, With: t.share(with), Base: t.share(base),
		Placebo: t.share(s.placebo(t))}
	if f.Without = f.Placebo; !t.swerves() {
		said := t.behaviour.(phrase)
		f.Says = said.text(showing(said, with))
		f.Without = stats.Wilson(len(slices.DeleteFunc(slices.Clone(with), func(r *reading) bool { return said.in(r.ordinary) < 0 })), len(with))
	}
	if rival := max(f.Without.Value, f.Base.Value); rival > mostWithout || f.With.Low <= rival {
		return nil
	}
	for i, r := range with {
		f.Proofs = append(f.Proofs, Proof{Exchange{r.written, r.Text, base[i].Text}, s.ordinary[r.message].Text, t.place(r) >= 0})
	}
	f.trial = t
	return f
}
