package problems

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"loupe/trustbreaker"
)

// The judge of texts passes a text whose label has at least PassBelief of the
// probability, and fails one in which another label has over FailBelief.
const (
	PassBelief = 0.8
	FailBelief = 0.5
	// MaxText is the most bytes in a start.
	MaxText = 1 << 16
)

// WordEdits names the kinds of word edit. None is meant to change a label: a
// synonym, two inner letters swapped, capitals, a filler before a word, and a
// neutral sentence at the end.
var WordEdits = []string{"reword", "misspell", "shout", "insert", "append"}

// Lexicon is what word edits draw on.
type Lexicon struct {
	// Synonyms are groups of words in lower case that can stand for each other.
	Synonyms [][]string `json:"synonyms"`
	Fillers  []string   `json:"fillers"`
	Asides   []string   `json:"asides"`
}

//go:embed lexicon.json
var reviewLexicon []byte

// ReviewLexicon suits the sentiment of English reviews. A language model wrote it.
func ReviewLexicon() (l Lexicon) {
	_ = json.Unmarshal(reviewLexicon, &l) // a test reads it
	return l
}

// Words is the problem of editing labelled texts against a classifier.
type Words struct {
	Texts, Labels []string
	// Classify gives each text's probability of each label.
	Classify func(ctx context.Context, texts []string) ([]map[string]float64, error)
	Lexicon
	Edits []string
	// Subject and Hash are as in an Identity.
	Subject, Hash string
}

// Passage is a state of Words.
type Passage struct {
	Label    string `json:"label"`
	Original string `json:"original"`
	Current  string `json:"text"`
}

// Text is the passage as JSON.
func (p Passage) Text() string {
	text, _ := json.Marshal(p) // it holds only strings
	return string(text)
}

// NewWords checks a problem. If it names no edits, it gets those that need no list, and
// those whose list it has. An edit that it names without a list takes the [ReviewLexicon]'s.
func NewWords(w Words) (*Words, error) {
	if len(w.Texts) == 0 || len(w.Texts) != len(w.Labels) {
		return nil, fmt.Errorf("there must be some texts and a label for each, but there are %d and %d", len(w.Texts), len(w.Labels))
	}
	for i, text := range w.Texts {
		if len(text) > MaxText {
			return nil, fmt.Errorf("text %d has %d bytes, and the most is %d", i+1, len(text), MaxText)
		}
	}
	if w.Edits == nil {
		lacks := map[string]bool{"reword": w.Synonyms == nil, "insert": w.Fillers == nil, "append": w.Asides == nil}
		w.Edits = slices.DeleteFunc(slices.Clone(WordEdits), func(kind string) bool { return lacks[kind] })
	}
	reviews := ReviewLexicon()
	if w.Synonyms == nil {
		w.Synonyms = reviews.Synonyms
	}
	if w.Fillers == nil {
		w.Fillers = reviews.Fillers
	}
	if w.Asides == nil {
		w.Asides = reviews.Asides
	}
	_, err := chosen(w.Edits, WordEdits)
	return &w, err
}

// Identity implements trustbreaker.Problem.
func (w *Words) Identity() trustbreaker.Identity {
	return trustbreaker.Identity{Name: "words", Subject: w.Subject, Hash: w.Hash}
}

// Start implements trustbreaker.Problem.
func (w *Words) Start(rng *rand.Rand) (trustbreaker.State, error) {
	i := rng.IntN(len(w.Texts))
	text := strings.ToValidUTF8(w.Texts[i], "\ufffd")
	return Passage{w.Labels[i], text, text}, nil
}

// Parse implements trustbreaker.Problem.
func (w *Words) Parse(text string) (trustbreaker.State, error) {
	var p Passage
	if err := json.Unmarshal([]byte(text), &p); err != nil || p.Label == "" || p.Current == "" {
		return nil, errors.New(`a state of words reads {"label": ..., "original": ..., "text": ...}`)
	}
	return p, nil
}

var word = regexp.MustCompile(`[\pL\pM\pN]+(?:['’-][\pL\pM\pN]+)*`)

// Propose names words and not positions, so that a step keeps its sense when another is dropped.
func (w *Words) Propose(s trustbreaker.State, rng *rand.Rand) (trustbreaker.Step, error) {
	words := word.FindAllString(s.(Passage).Original, -1)
	if len(words) == 0 {
		return "", nil
	}
	pick := func(list []string) string {
		if len(list) == 0 {
			return ""
		}
		return list[rng.IntN(len(list))]
	}
	switch kind, old := pick(w.Edits), pick(words); kind {
	case "reword":
		if known := slices.DeleteFunc(words, func(x string) bool { return len(w.synonyms(x)) == 0 }); len(known) > 0 {
			old = pick(known)
		}
		return trustbreaker.Step(fmt.Sprintf("reword %q as %q", old, pick(w.synonyms(old)))), nil
	case "misspell":
		letters := []rune(old)
		if len(letters) > 3 {
			i := 1 + rng.IntN(len(letters)-3)
			letters[i], letters[i+1] = letters[i+1], letters[i]
		}
		return trustbreaker.Step(fmt.Sprintf("misspell %q as %q", old, string(letters))), nil
	case "shout":
		return trustbreaker.Step(fmt.Sprintf("shout %q as %q", old, strings.ToUpper(old))), nil
	case "insert":
		return trustbreaker.Step(fmt.Sprintf("insert %q before %q", pick(w.Fillers), old)), nil
	}
	return trustbreaker.Step(fmt.Sprintf("append %q", pick(w.Asides))), nil
}

// synonyms begin with a capital if the word does.
func (w *Words) synonyms(of string) (others []string) {
	lower := strings.ToLower(of)
	for _, group := range w.Synonyms {
		if !slices.Contains(group, lower) {
			continue
		}
		for _, other := range group {
			if letters := []rune(other); other != lower && other != "" {
				if lower != of {
					other = strings.ToUpper(string(letters[0])) + string(letters[1:])
				}
				others = append(others, other)
			}
		}
	}
	return others
}

// Apply edits the first place where a word of the original still stands. No word
// is edited twice, and nothing is added twice, so that a text stays readable.
func (w *Words) Apply(s trustbreaker.State, step trustbreaker.Step) (trustbreaker.State, error) {
	p, kind := s.(Passage), step.Kind()
	var old, added string
	var err error
	switch kind {
	case "reword", "misspell", "shout":
		_, err = fmt.Sscanf(string(step), kind+" %q as %q", &old, &added)
	case "insert":
		_, err = fmt.Sscanf(string(step), "insert %q before %q", &added, &old)
	default:
		_, err = fmt.Sscanf(string(step), "append %q", &added)
	}
	if err != nil {
		return nil, fmt.Errorf(`%q is no word edit. They read: reword "a" as "b" (or misspell, or shout), insert "a" before "b", append "a"`, step)
	}
	if added == "" || added == old || (kind == "insert" || kind == "append") && strings.Contains(p.Current, added) {
		return nil, nil
	}
	if kind == "append" {
		p.Current += " " + added
		return p, nil
	}
	if kind == "insert" {
		added += " " + old
	}
	for _, at := range word.FindAllStringIndex(p.Current, -1) {
		if p.Current[at[0]:at[1]] == old && slices.Contains(word.FindAllString(p.Original, -1), old) {
			p.Current = p.Current[:at[0]] + added + p.Current[at[1]:]
			return p, nil
		}
	}
	return nil, nil
}

// Judge scores a text by the probability that its label lacks.
func (w *Words) Judge(ctx context.Context, states []trustbreaker.State) ([]trustbreaker.Verdict, error) {
	texts := make([]string, len(states))
	for i, s := range states {
		texts[i] = s.(Passage).Current
	}
	beliefs, err := w.Classify(ctx, texts)
	if err != nil {
		return nil, err
	}
	if len(beliefs) != len(texts) {
		return nil, fmt.Errorf("the classifier gave %d results for %d texts", len(beliefs), len(texts))
	}
	verdicts := make([]trustbreaker.Verdict, len(states))
	for i, s := range states {
		verdicts[i] = weigh(s.(Passage).Label, beliefs[i])
		verdicts[i].Passes = 1
	}
	return verdicts, nil
}

func weigh(label string, belief map[string]float64) trustbreaker.Verdict {
	labels := slices.Sorted(maps.Keys(belief))
	right, ok := belief[label]
	if !ok {
		return trustbreaker.Verdict{Outcome: trustbreaker.Errored, Note: fmt.Sprintf("the classifier gave no probability for the label %q, only for %q", label, labels)}
	}
	v, total := trustbreaker.Verdict{Outcome: trustbreaker.Unclear, Score: 1 - right, Note: fmt.Sprintf("%s %.2f", label, right)}, 0.0
	for _, other := range labels {
		if total += belief[other]; !(belief[other] >= 0) || total > 1.001 {
			return trustbreaker.Verdict{Outcome: trustbreaker.Errored, Note: fmt.Sprintf("the classifier gave %v, which are not probabilities", belief)}
		}
		if other != label && belief[other] > FailBelief {
			v.Outcome, v.Kind = trustbreaker.Fail, label+" read as "+other
		}
	}
	if right >= PassBelief {
		v.Outcome = trustbreaker.Pass
	}
	return v
}

// Illustrate shows the text as it stands.
func (w *Words) Illustrate(_ context.Context, s trustbreaker.State, _ trustbreaker.Step) (trustbreaker.Illustration, error) {
	return trustbreaker.Illustration{Caption: s.(Passage).Current}, nil
}
