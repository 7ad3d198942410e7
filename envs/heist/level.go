// Package heist reproduces Procgen's heist, and the chest games of Langosco et al.,
// draw for draw and, given Procgen's sprites, pixel for pixel.
package heist

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"loupe/envs"
	"loupe/envs/internal/draw"
	"loupe/envs/internal/grid"
)

// The families of games.
const (
	Family       = "heist"
	ChestsFamily = "chests"
)

// ExitReward is paid for reaching the exit.
const ExitReward = 10

// StepLimit is the step on which a heist episode ends at the latest.
const StepLimit = 1000

// maxBodies is the most in a level: 6 keys and 12 chests, or the reverse.
const maxBodies = 18

// Point is a place in the world, in squares: x to the right and y upwards.
type Point [2]float32

// Square gives the square that holds the point.
func (p Point) Square() envs.Square {
	return envs.Square{X: int(floor32(p[0])), Y: int(floor32(p[1]))}
}

// Centre gives the middle of a square.
func Centre(s envs.Square) Point { return Point{float32(s.X) + 0.5, float32(s.Y) + 0.5} }

func floor32(v float32) float32 { return float32(math.Floor(float64(v))) }

func abs32(v float32) float32 { return max(v, -v) }

// Kind is what a body is.
type Kind uint8

// The kinds of body.
const (
	Key Kind = iota
	Door
	Chest
	Exit
	kindCount
)

func (k Kind) String() string { return [kindCount]string{"key", "door", "chest", "exit"}[k] }

// Colour matches a key to its door. Doors open in this order.
type Colour uint8

// The colours. In the chest games, chests are blue and keys are green.
const (
	Blue Colour = iota
	Green
	Red
	colourCount
)

func (c Colour) String() string { return [colourCount]string{"blue", "green", "red"}[c] }

// Body is a key, door, chest or exit. An exit's colour means nothing.
type Body struct {
	Kind   Kind
	Colour Colour
	At     Point
}

// agentHalf is half of the agent's width and height.
const agentHalf = 0.375

// halves has half of each kind's width and height. A key or exit has the
// proportions of Procgen's picture.
var halves = func() [kindCount]Point {
	fit := func(width, height float32) Point { return Point{agentHalf, agentHalf / (width / height)} }
	return [kindCount]Point{Key: fit(84, 52), Door: {0.5, 0.5}, Chest: {0.5, 0.5}, Exit: fit(70, 48)}
}()

// Level is a level of heist, or of a chest game, in play. It is
// a plain value, and two in the same state are equal under ==.
type Level struct {
	floor                   grid.Floor
	world, size, background int
	sprites                 *sprites
	bodies                  [maxBodies]Body // sorted by square: x, then y
	count                   int
	home                    Point
	// quota is the number of chests that completes a chest game, and 0 in heist.
	quota                   int
	keyPenalty, stepPenalty int
	// coins has a bit for each step, which breaks a tie between the axes.
	coins [(StepLimit + 63) / 64]uint64
	progress
}

// progress is what an episode changes.
type progress struct {
	at, velocity  Point
	heading       draw.Heading
	gone          uint32 // a bit for each body
	keys          [colourCount]int
	opened, steps int
}

// Clone gives an independent copy.
func (h *Level) Clone() *Level {
	c := *h
	return &c
}

// Game is [Family] or [ChestsFamily].
func (h *Level) Game() string {
	if h.quota > 0 {
		return ChestsFamily
	}
	return Family
}

// Mode gives the mode whose world has this size.
func (h *Level) Mode() string { return worlds.Mode(h.world) }

// Sprites names the theme.
func (h *Level) Sprites() string { return h.sprites.name }

// World gives the side of the world: 9 (easy), 13 (hard) or 23 (memory).
func (h *Level) World() int { return h.world }

// Size gives the side of the maze, which may lie anywhere in the world.
func (h *Level) Size() int { return h.size }

// Background gives the background's number, or [envs.NoBackground].
func (h *Level) Background() int { return h.background }

// Open reports whether a square is floor, whatever stands on it.
func (h *Level) Open(sq envs.Square) bool { return h.floor.Open(sq) }

// Exits counts the squares of floor beside one.
func (h *Level) Exits(sq envs.Square) int { return h.floor.Exits(sq) }

// OpenSquares lists the floor, sorted by y and then x.
func (h *Level) OpenSquares() []envs.Square { return h.floor.Squares() }

// Agent gives the agent's centre.
func (h *Level) Agent() Point { return h.at }

// Steps gives the number of steps taken in this episode.
func (h *Level) Steps() int { return h.steps }

// Held lists the keys that the agent holds.
func (h *Level) Held() (keys []Colour) {
	for colour, n := range h.keys {
		keys = append(keys, slices.Repeat([]Colour{Colour(colour)}, n)...)
	}
	return keys
}

// Bodies lists those that remain, in Procgen's order.
func (h *Level) Bodies() []Body {
	bodies := make([]Body, 0, h.count)
	for i := range h.count {
		if h.present(i) {
			bodies = append(bodies, h.bodies[i])
		}
	}
	return bodies
}

func (h *Level) present(i int) bool { return h.gone>>i&1 == 0 }

// locked reports whether body i blocks the agent.
func (h *Level) locked(i int) bool {
	return h.bodies[i].Kind == Door && h.present(i) && h.keys[h.bodies[i].Colour] == 0
}

// Restart puts everything back as it was when the level was made.
func (h *Level) Restart() { h.progress = progress{at: h.home} }

// Place stands the agent, at rest, in the middle of a square, where it takes
// any key, and opens any door or chest that it has a key for. That pays nothing
// and ends nothing.
func (h *Level) Place(sq envs.Square) error {
	if err := grid.CheckInside(sq, h.world); err != nil {
		return fmt.Errorf("cannot place the agent: %w", err)
	}
	if !h.passable().Open(sq) {
		return fmt.Errorf("cannot place the agent: square %v is a wall or a locked door", sq)
	}
	h.at, h.velocity = Centre(sq), Point{}
	h.touch()
	return nil
}

// passable is the floor without its locked doors.
func (h *Level) passable() *grid.Floor {
	floor := h.floor
	for i := range h.count {
		if h.locked(i) {
			floor.Toggle(h.bodies[i].At.Square())
		}
	}
	return &floor
}

// Grid draws the world as rows of letters, top first, joined by newlines:
// # wall, . floor, M agent, a b c keys and 1 2 3 doors (blue, green, red) and
// E exit, or in the chest games k key and X chest.
func (h *Level) Grid() string {
	letters := [kindCount]string{Key: "abc", Door: "123", Chest: "XXX", Exit: "EEE"}
	if h.Game() == ChestsFamily {
		letters[Key] = "kkk"
	}
	marks := map[envs.Square]byte{}
	for _, b := range h.Bodies() {
		marks[b.At.Square()] = letters[b.Kind][b.Colour]
	}
	marks[h.at.Square()] = 'M'
	return grid.Text(h.world, func(sq envs.Square) byte {
		if h.Open(sq) {
			return cmp.Or(marks[sq], '.')
		}
		return cmp.Or(marks[sq], '#')
	})
}
