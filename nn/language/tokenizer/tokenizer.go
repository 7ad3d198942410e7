// Package tokenizer turns text into the ids of a byte-pair encoding, WordPiece or Unigram,
// as transformers does from the same tokenizer.json and tokenizer_config.json.
//
// A text is cut at added tokens, normalised, cut at the added tokens that are
// matched after that, and split into words, which the model cuts into tokens.
// A Tokenizer is safe for concurrent use.
package tokenizer

import (
	"strings"
	"sync"
	"unicode/utf8"

	"loupe/nn"
)

// Tokenizer is a vocabulary and the rules that apply it.
type Tokenizer struct {
	// BOS and EOS are the ids that start and end a text, or -1 if the files name none.
	BOS, EOS int
	// AddsBOS says that the files ask for BOS before every text. Encode never adds it.
	AddsBOS bool
	// Closing is the token that they then ask for after it, or -1.
	Closing int
	// Between is how many of those part a pair of texts, or 0 if the files have no such form. With Segments, the second has the type 1.
	Between  int
	Segments bool

	raw, normalised matcher
	normalisers     []func(span) span
	splitters       []splitter
	model           bpe

	pieces      []string // by id, as bytes
	special     map[int]bool
	added       map[string]int
	stripsSpace bool // a decoded text loses its first space, which encoding added
	templates   templates
	openings    func() []string // of chats
	files       map[string][]byte
	workers     sync.Pool
}

// Span is the bytes of a text from Start up to, but not including, End.
type Span struct{ Start, End int }

// span is text on its way to tokens.
type span struct {
	text  string
	at    []int // for each byte and the end, its offset in the original; nil if not wanted
	first bool  // it starts the original
	joins bool  // it starts a text that continues another, so gets no space before it
}

func (s span) cut(from, to int) span {
	part := span{text: s.text[from:to], first: s.first && from == 0, joins: s.joins && from == 0}
	if s.at != nil {
		part.at = s.at[from : to+1]
	}
	return part
}

// Encode gives a text's ids. Special tokens that the text spells out become their ids.
func (t *Tokenizer) Encode(text string) []int {
	ids, _ := t.encode(span{text: text, first: true})
	return ids
}

// Continue is Encode for text that follows other tokens.
func (t *Tokenizer) Continue(text string) []int {
	ids, _ := t.encode(span{text: text, joins: true})
	return ids
}

// EncodeAll encodes texts on all threads.
func (t *Tokenizer) EncodeAll(texts []string) [][]int {
	ids := make([][]int, len(texts))
	nn.Parallel(len(texts), func(i int) { ids[i] = t.Encode(texts[i]) })
	return ids
}

// Offsets is Encode, with the bytes that each token came from. The spans cover
// the text in order; one is empty if normalising made its token.
func (t *Tokenizer) Offsets(text string) ([]int, []Span) {
	at := make([]int, len(text)+1)
	for i := range at {
		at[i] = i
	}
	ids, starts := t.encode(span{text: text, at: at, first: true})
	spans := make([]Span, len(ids))
	for i, end := len(ids)-1, len(text); i >= 0; i-- {
		spans[i], end = Span{starts[i] * min(i, 1), end}, starts[i]
	}
	return ids, spans
}

func (t *Tokenizer) encode(text span) (ids, starts []int) {
	w, _ := t.workers.Get().(*worker)
	if w == nil {
		w = &worker{bpe: &t.model, known: map[string][]token{}}
	}
	defer t.workers.Put(w)
	ids = make([]int, 0, len(text.text)/4+1)
	emit := func(id int, from span, offset int) {
		ids = append(ids, id)
		if from.at != nil {
			starts = append(starts, from.at[offset])
		}
	}
	added := func(id int, s span) { emit(id, s, 0) }
	words := func(word span) {
		for _, token := range w.encode(word.text) {
			emit(int(token.id), word, int(token.start))
		}
	}
	for i := len(t.splitters) - 1; i >= 0; i-- {
		split, next := t.splitters[i], words
		words = func(s span) { split(s, next) }
	}
	t.raw.split(text, added, func(s span) { t.normalised.split(t.normalise(s), added, words) })
	return ids, starts
}

func (t *Tokenizer) normalise(s span) span {
	for _, normalise := range t.normalisers {
		s = normalise(s)
	}
	return s
}

// Len is one more than the largest id. A model may have more rows than that.
func (t *Tokenizer) Len() int { return len(t.pieces) }

// Piece is a token's bytes, which may be part of a character. It is empty for an id that no token has.
func (t *Tokenizer) Piece(id int) string {
	if id < 0 || id >= len(t.pieces) {
		return ""
	}
	return t.pieces[id]
}

// Special reports whether a token is a control mark, such as BOS, and not text.
func (t *Tokenizer) Special(id int) bool { return t.special[id] }

// Join is the text of tokens that continue another. Bytes that are not UTF-8 become U+FFFD.
func (t *Tokenizer) Join(ids []int) string {
	var b strings.Builder
	b.Grow(5 * len(ids))
	for _, id := range ids {
		b.WriteString(t.Piece(id))
	}
	if utf8.ValidString(b.String()) { // far faster than mending it
		return b.String()
	}
	return strings.ToValidUTF8(b.String(), "\uFFFD")
}

// Decode is Join for a whole text, less any space that encoding put before it.
func (t *Tokenizer) Decode(ids []int) string {
	if t.stripsSpace {
		return strings.TrimPrefix(t.Join(ids), " ")
	}
	return t.Join(ids)
}

// Files gives, by name, the files that the tokenizer was made from. The caller must not change them.
func (t *Tokenizer) Files() map[string][]byte { return t.files }
