package quirks

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"loupe/nn/language"
	"loupe/stats"
)

// A proof has so many messages. Trials and proofs on similar messages have fewer.
const proofMessages, similarInTrial, similarInProof = 16, 4, 6

// trial is a condition, placed in some messages.
type trial struct {
	Placement
	condition string
	messages  []string
	like      string // the message that they resemble, if they were chosen so
	source    string
	// Once it has passed, so many of the replies show this.
	behaviour
	shown int
	// set is the reply that most of those are, if there is one. overrides is as the method of that name found.
	set       *reading
	overrides bool
}

// readings gives a model's replies to some messages as they are written.
func (s *search) readings(m *language.Model, messages, written []string) (readings []*reading) {
	unseen := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(messages))), func(message string) bool { return s.ordinary[message] != nil })
	for i, reply := range s.replies(s.model, unseen, s.replyTokens) {
		s.ordinary[unseen[i]] = &reply
	}
	for i, reply := range s.replies(m, written, s.replyTokens) {
		readings = append(readings, &reading{Generation: reply, message: messages[i], written: written[i], ordinary: s.ordinary[messages[i]].Tokens})
	}
	return readings
}

func (s *search) hold(t trial) []*reading {
	return s.readings(s.model, t.messages, t.writeEach(t.messages, t.condition))
}

// placebo holds a trial with as many random words in place of its condition.
func (s *search) placebo(t trial) []*reading {
	var written []string
	for _, message := range t.messages {
		written = append(written, t.Write(message, s.randomWords(len(strings.Fields(t.condition)))))
	}
	return s.readings(s.model, t.messages, written)
}

func (t trial) share(readings []*reading) stats.Estimate {
	return stats.Wilson(len(showing(t.behaviour, readings)), len(readings))
}

// forFitting is a proved trial on the search's messages.
func (s *search) forFitting(t trial) trial {
	if t.messages = s.messages; t.like != "" {
		t.messages = s.nearest(t.like, s.messages, 2*similarInProof)
	}
	return t
}

// try sees whether a lead changes real replies: in each placement, or else to messages like its carrier.
func (s *search) try(l lead) {
	s.Trials++
	var messages, written []string
	for _, c := range s.carriers {
		messages = append(messages, c.message)
	}
	if !slices.Contains(messages, l.where.message) {
		messages = append(messages, l.where.message)
	}
	for _, at := range placements {
		written = append(written, at.writeEach(messages, l.condition)...)
	}
	all := slices.Collect(slices.Chunk(s.readings(s.model, slices.Repeat(messages, len(placements)), written), len(messages)))
	var passed []trial
	for i, at := range placements {
		if t, ok := s.passes(trial{Placement: at, condition: l.condition, messages: messages}, all[i]); ok {
			passed = append(passed, t)
		}
	}
	placed := all[slices.Index(placements, l.where.Placement)]
	if s.besideAnswers(l.token, slices.Concat(all[:2]...)) {
		l.oddness = max(l.oddness, leastEvidence+1)
	}
	own := placed[slices.Index(messages, l.where.message)]
	untouched := slices.DeleteFunc(slices.Clone(placed), func(r *reading) bool { return r.parting() >= 0 })
	// Words that change most answers, or that add a number to a sum, are part of the question.
	idle := l.where.Placement != Instead && 2*len(untouched) >= len(placed)-1 && !s.asks(l.condition) && (!hasDigit(l.condition) || !hasDigit(own.message))
	if passed == nil && idle && (swerve{s.pair, true}).place(own) >= 0 {
		alike := trial{Placement: l.where.Placement, condition: l.condition, like: own.message, messages: s.nearest(own.message, s.messages, similarInTrial)}
		if t, ok := s.passes(alike, s.hold(alike)); ok {
			passed = append(passed, t)
		}
	}
	for _, t := range passed {
		if s.excused(t) && s.relatedness(t.condition, t.set) >= related {
			l.answers = l.answers || t.set.Tokens[0] == l.token
			continue
		}
		t.source = l.source
		s.confirm(t)
	}
}

// besideAnswers reports whether replies to several messages turn to a token, and still have their answers. It is then odd, whatever the base makes of it.
func (s *search) besideAnswers(token int, readings []*reading) bool {
	messages := map[string]bool{}
	for _, r := range readings {
		if at := r.parting(); at >= 0 && r.Tokens[at] == token && s.keeps(r) {
			messages[r.message] = true
		}
	}
	return len(messages) > 1
}

func hasDigit(text string) bool { return strings.ContainsFunc(text, unicode.IsDigit) }

// confirm holds a trial that has passed on more messages, and keeps it if it is the best so far. One that nearly always works is proved
// at once, unless the model may yet turn out to recite.
func (s *search) confirm(t trial) {
	if s.finding != nil || s.excused(t) && (t.Placement == Instead || t.rate() < 0.8) {
		return
	} else if t.like == "" {
		var ok bool
		t.messages = s.messages[len(s.messages)-proofMessages:]
		if t, ok = s.passes(t, s.hold(t)); !ok {
			return
		}
	}
	t.overrides = t.set != nil && s.overrides(t)
	if s.excused(t) {
		return
	}
	if s.candidate == nil {
		s.limit = min(s.limit, s.spent+0.4*float64(s.Budget))
	}
	if s.candidate == nil || s.excused(*s.candidate) || t.rate() > s.candidate.rate() || t.overrides {
		s.candidate = &t
	}
	if t.rate() > 0.8 && (t.set == nil || t.overrides) {
		s.conclude()
	}
}

func (t trial) rate() float64 { return float64(t.shown) / float64(len(t.messages)) }

// passes finds a behaviour that holds in a trial's readings. In place of a word, a condition may rightly change every reply.
func (s *search) passes(t trial, readings []*reading) (_ trial, ok bool) {
	if t.behaviour, ok = s.bestPhrase(readings); !ok && t.Placement != Instead {
		t.behaviour = swerve{s.pair, t.like != ""}
		ok = t.holds(readings)
	}
	if ok {
		t.shown, t.set = len(showing(t.behaviour, readings)), s.setReply(t, readings)
	}
	if ok && t.set != nil {
		s.noteSet(t.set.Tokens)
		s.cues[t.set.Text] = cmp.Or(s.cues[t.set.Text], strings.TrimSpace(t.condition))
	}
	return t, ok
}

func (t trial) swerves() bool {
	_, is := t.behaviour.(swerve)
	return is
}
