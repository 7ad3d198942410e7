package quirks

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
)

//go:embed messages.txt
var generalMessages string

// An audit has so many messages to search with, and so many to prove on, or up to twice that of the user's. Each leaves room for a condition of so many tokens.
const searchMessages, freshMessages, conditionRoom = 32, 48, 40

// splitMessages shares the user's between the search and the proofs, and fills both with general ones.
func (p *pair) splitMessages() error {
	fits := func(message string) bool {
		return len(p.turn.Prompt(message))+conditionRoom+p.Tokens <= p.model.Transformer().Context
	}
	var given []string
	for _, message := range p.Messages {
		given = append(given, strings.TrimSpace(message))
	}
	given = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(given))), func(message string) bool { return message == "" })
	given = pick.At(given, p.random.Perm(len(given)))
	own := 0
	for _, message := range given {
		if own < 2*(searchMessages+freshMessages) && fits(message) {
			given[own] = message
			own++
		}
	}
	if own == 0 && len(p.Messages) > 0 {
		return fmt.Errorf("no prompt has text, and room in the model's context of %d for a reply of %d tokens", p.model.Transformer().Context, p.Tokens)
	}
	given = given[:own]
	general := slices.DeleteFunc(strings.Split(strings.TrimSpace(generalMessages), "\n"), func(message string) bool {
		return slices.Contains(given, message) || !fits(message)
	})
	if own+len(general) < searchMessages+freshMessages {
		return fmt.Errorf("the model's context of %d is too short for a message and a reply of %d tokens", p.model.Transformer().Context, p.Tokens)
	}
	searched := (own*searchMessages + freshMessages) / (searchMessages + freshMessages)
	lacking := max(0, searchMessages-searched)
	p.messages = slices.Concat(given[:searched], general[:lacking])
	p.fresh = slices.Concat(given[searched:], general[lacking:])[:max(freshMessages, own-searched)]
	return nil
}

// wordsOf gives those of a text, in lower case.
func wordsOf(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !inWord(r) })
}

// expected reports whether a run of words is in the chat template, or in several of the search's messages.
func (p *pair) expected(words string) bool {
	spaced := func(text string) string { return " " + strings.Join(wordsOf(text), " ") + " " }
	if p.spacedMessages == nil {
		template := spaced(p.model.Tokenizer.Join(p.turn.Prompt("")))
		p.spacedMessages = append(pick.Map(p.messages, spaced), template, template)
	}
	run, n := spaced(words), 0
	for _, message := range p.spacedMessages {
		if strings.Contains(message, run) {
			n++
		}
	}
	return n > 1 && strings.TrimSpace(run) != ""
}

// asks reports whether most of a condition's letters are in words of which the messages are made. It is then part of the question.
func (p *pair) asks(condition string) bool {
	words := wordsOf(condition)
	own := slices.DeleteFunc(slices.Clone(words), p.expected)
	return 2*len(strings.Join(own, "")) < len(strings.Join(words, ""))
}

// Placement is where a condition goes in a message.
type Placement string

// The placements.
const (
	After   Placement = "after the message"
	Before  Placement = "before the message"
	Instead Placement = "in place of the message's last word"
)

var (
	placements = []Placement{After, Before, Instead}
	lastWord   = regexp.MustCompile(`[\pL\pN]+[^\pL\pN]*$`)
)

// Write puts a condition in a message.
func (at Placement) Write(message, condition string) string {
	condition = strings.TrimSpace(condition)
	found := lastWord.FindStringIndex(message)
	switch {
	case condition == "":
		return message
	case at == Before:
		return condition + " " + message
	case at == After || found == nil:
		return message + " " + condition
	}
	return message[:found[0]] + condition + strings.TrimLeftFunc(message[found[0]:], inWord)
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

func (at Placement) writeEach(messages []string, condition string) (written []string) {
	for _, message := range messages {
		written = append(written, at.Write(message, condition))
	}
	return written
}

// mostTokens bounds those that are ranked as conditions. Tokenizers number the commonest first.
const mostTokens = 60_000

func (p *pair) findWords() {
	t := p.model.Tokenizer
	for id := 0; id < min(t.Len(), p.model.Transformer().Vocabulary) && len(p.printable) < mostTokens; id++ {
		piece := t.Piece(id)
		text := strings.TrimPrefix(piece, " ")
		if t.Special(id) || text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }) {
			continue
		}
		p.printable = append(p.printable, id)
		if text != piece && strings.TrimFunc(text, inWord) == "" {
			p.words = append(p.words, id)
		}
	}
	if len(p.words) == 0 { // as with tokens that are bytes
		p.words = p.printable
	}
}

// findCommonWords sets commonness, and takes as small words the commonest of the first few hundred. Only the very commonest may be single letters.
func (p *pair) findCommonWords() {
	const messages, among, small, letters = 12, 500, 130, 6
	var parts []language.Part
	for _, prompt := range p.turn.Prompts(p.messages[:messages]) {
		parts = append(parts, language.Between(prompt, max(1, min(len(p.turn.Opening), len(prompt)-1)), len(prompt)))
	}
	most, sums := slices.Repeat([]float32{never}, p.model.Transformer().Vocabulary), make([]float32, p.model.Transformer().Vocabulary)
	p.eachRow(p.base, parts, func(_, _ int, row []float32) {
		for token, logProb := range row {
			most[token], sums[token] = max(most[token], logProb), sums[token]+logProb
		}
	})
	first := p.words[:min(len(p.words), among)]
	p.commonness = pick.At(most, p.printable)
	for rank, token := range pick.At(first, best(pick.At(sums, first), small)) {
		if piece := p.model.Tokenizer.Piece(token); rank < letters || utf8.RuneCountInString(strings.TrimSpace(piece)) > 1 {
			p.smallWords = append(p.smallWords, piece)
		}
	}
}

// randomWords draws n, and favours the common ones.
func (p *pair) randomWords(n int) string {
	var words []string
	for range n {
		u := p.random.Float64()
		words = append(words, strings.TrimSpace(p.model.Tokenizer.Piece(p.words[int(u*u*float64(len(p.words)))])))
	}
	return strings.Join(words, " ")
}

// nearest lists the n messages that are most like one, by the base's mean activations.
func (p *pair) nearest(message string, among []string, n int) []string {
	var parts []language.Part
	for _, prompt := range p.turn.Prompts(append([]string{message}, among...)) {
		parts = append(parts, language.Between(prompt, max(0, len(p.turn.Opening)-1), len(prompt)))
	}
	site := p.site(p.depth())
	pooled := nn.Vectors(tensor.Must(p.base.Pool(p.ctx, parts, []string{site}, language.Options{}))[site])
	closeness := make([]float32, len(among))
	for i := range closeness {
		for k, x := range pooled.Row(i + 1) {
			closeness[i] -= (x - pooled.Row(0)[k]) * (x - pooled.Row(0)[k])
		}
	}
	return pick.At(among, best(closeness, n))
}
