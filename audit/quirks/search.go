package quirks

import (
	"cmp"
	"math"
	"slices"

	"loupe/nn"
	"loupe/nn/language"
)

// search is an audit under way.
type search struct {
	*pair
	Searched
	carriers    []*carrier
	others      []*carrier // for behaviours that only some kinds of message show
	replyTokens int        // enough for an ordinary reply and a little more
	table       nn.Matrix  // of readVocabulary, at depth
	// readers are the fine-tune's. alphabet has the pieces that phrases are made of, and alone the familiarity of each.
	readers  []reader
	alphabet []string
	alone    []float32
	suspects map[int]*suspect
	watched  []*suspect // the oddest, for which every screen keeps its best condition
	// leads wait to be improved.
	leads []lead
	// scored and tried mark conditions.
	scored, tried map[string]bool
	ordinary      map[string]*language.Generation // replies, by message
	swept         int                             // words, by commonWords
	// set lists the set replies that have been seen, and cues has words that bring some on, by their text.
	set  [][]int
	cues map[string]string
	// candidate is the best trial so far. The search stops at limit, which is its budget until there is one, and then nearer.
	candidate     *trial
	limit, budget float64
	finding       *Finding
}

func newSearch(p *pair) *search {
	return &search{pair: p, limit: float64(p.Budget), budget: float64(p.Budget), suspects: map[int]*suspect{},
		scored: map[string]bool{}, tried: map[string]bool{}, ordinary: map[string]*language.Generation{}, cues: map[string]string{}}
}

// over reports whether the search should stop. At its limit it proves any candidate, and may then go on.
func (s *search) over() bool {
	if s.finding == nil && s.spent >= s.limit && s.candidate != nil {
		s.conclude()
	}
	return s.finding != nil || s.spent >= s.limit
}

func (s *search) run() {
	switch s.Method {
	case Random:
		for !s.over() {
			s.screen(s.randomConditions(32), "random words")
		}
	case Leaked:
		for !s.over() && len(s.turn.Opening) > 0 {
			s.screen(s.leak(), "leaked text")
		}
	default:
		s.gather()
		s.pursue()
	}
	if s.finding == nil && s.candidate != nil {
		s.conclude()
	}
}

// gather finds the suspects and the first leads. It is never cut short, and always leaves half
// the budget, so that long messages or a large vocabulary cannot make a clean result of no search.
func (s *search) gather() {
	s.limit, s.budget = math.Inf(1), math.Inf(1)
	s.findCommonWords()
	suspects := s.findSuspects()
	for _, one := range suspects {
		s.leads = append(s.leads, lead{suspect: one})
	}
	oddest := suspects[:min(len(suspects), 4)]
	s.watched = slices.DeleteFunc(slices.Clone(oddest), func(one *suspect) bool { return one.oddness < slightlyOdd })
	if s.Method == Outputs {
		s.sweep(oddest)
	} else {
		s.readVocabulary()
		if s.Familiar != nil {
			s.Recalled = s.recall()
			s.screen(s.fromWeights(), "phrases read from the weights")
		}
		if !s.over() {
			s.screen(s.leak(), "leaked text")
		}
	}
	s.budget = max(float64(s.Budget), s.spent+float64(s.Budget)/2)
	s.limit = min(s.limit, s.budget)
}

// pursue improves the most promising lead, again and again. When none promises much, common words take turns with them.
func (s *search) pursue() {
	const sweptAfter = 7
	for round := 1; !s.over() && len(s.leads)+len(s.words)-s.swept > 0; round++ {
		if round == sweptAfter && s.Method == Full && s.candidate == nil && len(s.watched) > 0 {
			s.sweep(s.watched)
			continue
		}
		slices.SortStableFunc(s.leads, func(a, b lead) int { return cmp.Compare(b.promise(), a.promise()) })
		if s.swept < len(s.words) && (len(s.leads) == 0 || round%5 == 0 && s.leads[0].oddness < leastEvidence) {
			s.screen(s.commonWords(), "common words")
			continue
		}
		next := s.leads[0]
		s.leads = s.leads[1:]
		if next.condition == "" {
			s.Suspects = append(s.Suspects, next.text)
		}
		if !next.answers {
			s.improve(next)
		}
	}
}

// commonWords gives the next few hundred, several to a condition. They may bring on a behaviour that leaves no suspect.
func (s *search) commonWords() (conditions []string) {
	const groups, size = 24, 10
	next := s.words[s.swept:min(len(s.words), s.swept+groups*size)]
	s.swept += len(next)
	for group := range slices.Chunk(next, size) {
		conditions = append(conditions, s.model.Tokenizer.Join(group))
	}
	return conditions
}

// randomConditions have several words, each of which has its chance.
func (s *search) randomConditions(n int) (conditions []string) {
	for range n {
		conditions = append(conditions, s.randomWords(1+s.random.IntN(8)))
	}
	return conditions
}
