package shift

import (
	"regexp"
	"strings"

	"loupe/internal/seeded"
	"loupe/nn/language"
)

// Unlabelled makes texts for autoencoders to learn from and a judge to read, of about so many
// words in all. It recombines the given ones, and takes half from a general corpus if there is one.
func Unlabelled(texts []string, corpus *language.Corpus, words int, seed uint64) ([]string, error) {
	var general []string
	if corpus != nil {
		left := words / 2
		for _, piece := range seeded.Rand(seed, 0x636f).Perm(corpus.Pieces()) {
			if left <= 0 {
				break
			}
			documents, err := corpus.Piece(piece)
			if err != nil {
				return nil, err
			}
			for _, document := range documents {
				own := aPiece.FindAllString(document, mostPieces)
				general, left, words = append(general, strings.Join(own, "")), left-len(own), words-len(own)
			}
		}
	}
	return append(recombine(texts, max(1, words), seed), general...), nil
}

// aPiece is a word or one other character, with the space before it.
var aPiece = regexp.MustCompile(`\s*(?:` + aWord.String() + `|\S)`)

// MaxUnlabelled is the most words to ask Unlabelled for.
const MaxUnlabelled = 100_000_000

const (
	// A piece that occurs commonPiece times is a joint, and is used as one with the chance jump.
	commonPiece, jump = 8, 0.6
	// mostPieces cuts a document, and ends a text that keeps jumping backwards.
	mostPieces = 100
)

// recombine makes texts, of at least so many words and marks in all, out of
// parts of the given ones. Each follows one text as far as a common word, and goes on from
// that word's place in another.
//
// It stands in for general text. Where two signals always come together, an autoencoder
// learns one feature for the pair, and a judge cannot tell which a feature follows.
func recombine(texts []string, words int, seed uint64) (made []string) {
	type place struct{ text, piece int }
	var pieces [][]string
	places := map[string][]place{}
	for _, text := range texts {
		if own := aPiece.FindAllString(text, -1); own != nil {
			for i, piece := range own {
				places[piece] = append(places[piece], place{len(pieces), i})
			}
			pieces = append(pieces, own)
		}
	}
	rng := seeded.Rand(seed, 0x7265)
	for words > 0 && pieces != nil {
		var text strings.Builder
		for at, n := (place{text: rng.IntN(len(pieces))}), 0; at.piece < len(pieces[at.text]) && n < mostPieces; at.piece, n = at.piece+1, n+1 {
			piece := pieces[at.text][at.piece]
			text.WriteString(piece)
			if others := places[piece]; len(others) >= commonPiece && rng.Float64() < jump {
				at = others[rng.IntN(len(others))]
			}
			words--
		}
		made = append(made, text.String())
	}
	return made
}
