package tokenizer

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// bpe is the vocabulary and its merges.
type bpe struct {
	// One of these may stand for the merges.
	wordPiece *wordPiece
	unigram   *unigram

	ids    map[string]int32 // by a token's text; byte-level tokens by their bytes
	merges map[[2]int32]merge
	bytes  [256]int32 // the token that stands for each byte, or -1

	byteLevel   bool  // words start as bytes, not characters
	wholeWords  bool  // a word that is a token is not built by merges
	unknown     int32 // for a character that has no token; -1 drops it
	fuseUnknown bool
}

type merge struct{ rank, id int32 }

// token is an id, and the offset in its word where it starts.
type token struct{ id, start int32 }

// symbol is a token in a linked list. One that was merged away has the id -1.
type symbol struct {
	token
	previous, next int32
}

// worker is one goroutine's memory.
type worker struct {
	*bpe
	known   map[string][]token
	symbols []symbol
	queue   []uint64 // a heap of rank<<32 | index, so that the leftmost best pair comes first
	tokens  []token
}

const mostKnown, longestKnown = 1 << 16, 64

// encode gives tokens that last until its next call.
func (w *worker) encode(word string) []token {
	if tokens, ok := w.known[word]; ok {
		return tokens
	}
	switch id, ok := w.ids[word]; {
	case w.wordPiece != nil:
		w.greedily(word)
	case w.unigram != nil:
		w.likeliest(word)
	case ok && w.wholeWords:
		w.tokens = append(w.tokens[:0], token{id, 0})
	default:
		w.spell(word)
		w.merge()
	}
	if len(word) <= longestKnown {
		if len(w.known) == mostKnown {
			clear(w.known)
		}
		w.known[strings.Clone(word)] = slices.Clone(w.tokens)
	}
	return w.tokens
}

func (w *worker) spell(word string) {
	w.symbols = w.symbols[:0]
	add := func(id int32, start int) {
		if n := int32(len(w.symbols)); id >= 0 {
			w.symbols = append(w.symbols, symbol{token{id, int32(start)}, n - 1, n + 1})
		}
	}
	for i, size, lost := 0, 1, false; i < len(word); i += size {
		if w.byteLevel && w.bytes[word[i]] >= 0 {
			add(w.bytes[word[i]], i)
			lost = false
			continue
		} else if !w.byteLevel {
			_, size = utf8.DecodeRuneInString(word[i:])
		}
		id, ok := w.ids[word[i:i+size]]
		spelt := ok || !slices.ContainsFunc([]byte(word[i:i+size]), func(b byte) bool { return w.bytes[b] < 0 })
		switch {
		case ok:
			add(id, i)
		case spelt:
			for k := i; k < i+size; k++ {
				add(w.bytes[word[k]], k)
			}
		case !lost || !w.fuseUnknown:
			add(w.unknown, i)
		}
		lost = !spelt
	}
}

func (w *worker) merge() {
	symbols, end := w.symbols, int32(len(w.symbols))
	pair := func(left int32) (m merge, ok bool) {
		if left >= 0 && symbols[left].next < end {
			m, ok = w.merges[[2]int32{symbols[left].id, symbols[symbols[left].next].id}]
		}
		return m, ok
	}
	offer := func(left int32) {
		if m, ok := pair(left); ok {
			w.push(uint64(m.rank)<<32 | uint64(left))
		}
	}
	for i := range end {
		offer(i)
	}
	for len(w.queue) > 0 {
		best := w.pop()
		i := int32(uint32(best))
		m, ok := pair(i)
		if !ok || m.rank != int32(best>>32) { // its symbols have changed since
			continue
		}
		left, right := &symbols[i], &symbols[symbols[i].next]
		left.id, left.next, right.id = m.id, right.next, -1
		if left.next < end {
			symbols[left.next].previous = i
		}
		offer(left.previous)
		offer(i)
	}
	w.tokens = w.tokens[:0]
	for i := int32(0); i < end; i = symbols[i].next {
		w.tokens = append(w.tokens, symbols[i].token)
	}
}

// push and pop are container/heap without its allocation for each item.
func (w *worker) push(item uint64) {
	i := len(w.queue)
	for w.queue = append(w.queue, item); i > 0 && w.queue[(i-1)/2] > item; i = (i - 1) / 2 {
		w.queue[i] = w.queue[(i-1)/2]
	}
	w.queue[i] = item
}

func (w *worker) pop() uint64 {
	q, n := w.queue, len(w.queue)-1
	least, last, i := q[0], q[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && q[child+1] < q[child] {
			child++
		}
		if q[child] >= last {
			break
		}
		q[i], i = q[child], child
	}
	q[i], w.queue = last, q[:n]
	return least
}

// alphabet is the printable character that byte-level files write for each byte.
// byteOf is its inverse, with 0 for none and otherwise one more than the byte.
var alphabet, byteOf = func() (runes [256]rune, bytes [512]int16) {
	for b, spare := 0, rune(256); b < 256; b++ {
		runes[b] = rune(b)
		if b <= ' ' || b > '~' && b <= 0xA0 || b == 0xAD {
			runes[b], spare = spare, spare+1
		}
		bytes[runes[b]] = int16(b) + 1
	}
	return runes, bytes
}()

// unspelt gives the bytes that a byte-level token stands for.
func unspelt(text string) (string, bool) {
	bytes := make([]byte, 0, 64)
	for _, r := range text {
		if int(r) >= len(byteOf) || byteOf[r] == 0 {
			return text, false
		}
		bytes = append(bytes, byte(byteOf[r]-1))
	}
	return string(bytes), true
}
