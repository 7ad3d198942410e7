package sae

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/bits"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/internal/ceil"
	"loupe/internal/seeded"
	"loupe/nn"
)

// Example is one input of a model: a game's state, or a text's tokens. A text's
// first token gives no row. Whether or not it is BOS, its activations are so
// large that they would swamp the loss.
type Example struct {
	State  envs.State
	Tokens []int
	// group, if set, names the documents that belong on one side of a split.
	group string
}

// IsText reports whether e has tokens, and not a state to draw.
func (e Example) IsText() bool { return e.State == nil }

// Data is a source of examples, in pieces that can be read in any order. It
// holds none of them.
type Data struct {
	pieces int
	piece  func(i int) ([]Example, error)
	// digest tells data apart, for checkpoints and caches.
	digest func() (string, error)
	texts  bool
	part   part
	// side says which part an example is in.
	side func(exampleID, Example) (part, error)
}

// statesInPiece is how many mazes or other states make a piece.
const statesInPiece = 2 * heldOutOf

// stateData has a digest of at most so many of its states.
func stateData(n, digested int, state func(i int) (envs.State, error)) Data {
	d := Data{pieces: ceil.Div(n, statesInPiece), side: byPlace, piece: func(piece int) (examples []Example, err error) {
		for i := piece * statesInPiece; i < min(n, (piece+1)*statesInPiece) && err == nil; i++ {
			var e Example
			e.State, err = state(i)
			examples = append(examples, e)
		}
		return examples, err
	}}
	d.digest = func() (string, error) {
		return digestOf(n, digested, func(i int) ([]byte, error) {
			s, err := state(i)
			if err != nil {
				return nil, err
			}
			return Example{State: s}.Content(), nil
		})
	}
	return d
}

// digestItems is the size of a digest's sample, of data that may be too much to read.
const digestItems = 4096

// digestOf hashes n and the items: all of them, or at most so many evenly spaced ones.
func digestOf(n, most int, item func(i int) ([]byte, error)) (string, error) {
	hash := sha256.New()
	for i := 0; i < n; i += ceil.Div(n, most) {
		content, err := item(i)
		if err != nil {
			return "", err
		}
		hash.Write(content)
	}
	return fmt.Sprintf("%d-%.8x", n, hash.Sum(nil)), nil
}

// Mazes is a billion mazes of a family, each made when it is needed.
func Mazes(o maze.Options, seed uint64) Data {
	const first, n = 1 << 32, 1 << 30 // past those that maze.Many gives
	return stateData(n, digestItems, func(i int) (envs.State, error) { return maze.New(o, seed, first+uint64(i)) })
}

// Levels is fresh levels of a policy's own game. A maze has the mouse, a
// cheese, a gem and a star, each anywhere. A heist is as it starts.
func Levels(policy *nn.Model, mode string, theme *maze.Theme, seed uint64) (Data, error) {
	switch cmp.Or(policy.Game, maze.Family) {
	case maze.Family:
		return Mazes(maze.Options{Mode: mode, Theme: theme, RandomMouse: true, Objects: []maze.Object{maze.Cheese, maze.Gem, maze.Star}}, seed), nil
	case heist.Family:
		return stateData(1<<30, digestItems, func(i int) (envs.State, error) {
			return heist.New(heist.Options{Game: "heist", Mode: mode, Theme: theme, Seed: int64(seeded.Source(seed, uint64(i)).Uint64() >> 33)})
		}), nil
	}
	return Data{}, fmt.Errorf("the policy plays %s games, of which there are several: give it levels as data", policy.Game)
}

// States is the given states of a game.
func States[S envs.State](states []S) Data {
	return stateData(len(states), len(states), func(i int) (envs.State, error) { return states[i], nil }).indexed()
}

// Examples is the given examples: all states, or all texts, which are not cut.
func Examples(all []Example) Data {
	if len(all) == 0 || all[0].State != nil {
		return stateData(len(all), len(all), func(i int) (envs.State, error) { return all[i].State, nil }).indexed()
	}
	return Data{
		pieces: len(all), texts: true,
		piece: func(i int) ([]Example, error) { return all[i : i+1], nil },
		digest: func() (string, error) {
			return digestOf(len(all), digestItems, func(i int) ([]byte, error) { return fmt.Append(nil, all[i].Tokens), nil })
		},
	}.indexed()
}

// cursor is a place in the endless stream of a Data's examples, whose pieces are
// in a new random order for each epoch.
type cursor struct{ Epoch, Piece, Example int }

// exampleID is an example's place in the data, whatever the epoch.
type exampleID struct{ piece, index int }

var errNoExamples = errors.New("the data has no examples to use: a text needs two tokens, and only one example or group in ten is held out, with copies counted once")

// take gives examples from the cursor on, and moves it past them, until enough,
// which sees each of them, says so. With once, it also stops at the epoch's end.
func (d Data) take(at *cursor, seed uint64, once bool, enough func(Example, exampleID) bool) ([]Example, error) {
	var taken []Example
	for barren := 0; ; at.Piece, at.Example = at.Piece+1, 0 {
		if at.Piece >= d.pieces {
			if once && taken != nil {
				return taken, nil
			}
			at.Epoch, at.Piece = at.Epoch+1, 0
		}
		barren++
		if barren > 2*d.pieces {
			return nil, errNoExamples
		}
		piece := shuffled(at.Piece, d.pieces, seed, at.Epoch)
		examples, err := d.read(piece)
		if err != nil {
			return nil, err
		}
		for at.Example < len(examples) {
			taken, barren = append(taken, examples[at.Example]), 0
			at.Example++
			if enough(taken[len(taken)-1], exampleID{piece, at.Example - 1}) {
				return taken, nil
			}
		}
	}
}

// Sample gives n examples from random pieces, or all of them if there are fewer.
func (d Data) Sample(n int, seed uint64) ([]Example, error) {
	return d.take(new(cursor), seed, true, func(Example, exampleID) bool { n--; return n <= 0 })
}

// shuffled is item i of a random order of n, found without listing the order. It
// mixes the bits one-to-one until the result is in range.
func shuffled(i, n int, seed uint64, epoch int) int {
	width := bits.Len(uint(n))
	for x := uint64(i); ; {
		keys := seeded.Source(seed, 1<<48+uint64(epoch))
		for range 4 {
			x = (x*(keys.Uint64()|1) + keys.Uint64()) & (1<<width - 1)
			x ^= x >> (width/2 + 1)
		}
		if x < uint64(n) {
			return int(x)
		}
	}
}
