// Package maze holds mazes: their levels, rules, exact planner and pictures.
//
// [Procgen] reproduces the maze games of OpenAI's Procgen, and the variants of
// Langosco et al., draw for draw and, given [ProcgenTheme], pixel for pixel.
// [New] makes mazes to order, and [Parse] reads them from text.
//
// A [Level] is a small value with no cache inside it. Any number of goroutines
// may read or render one; a goroutine that steps or edits it needs its own
// [Level.Clone]. Themes and plans never change once made.
package maze

import (
	"errors"
	"fmt"
	"math"

	"loupe/envs"
	"loupe/envs/internal/grid"
)

// Level is a maze in play: its walls, objects, mouse and step count. Two
// levels in the same state are equal under ==.
//
// Objects stand on open squares, and only the mouse may share one, with an object or a tile.
type Level struct {
	theme       *Theme
	tiles       tiling
	register    register
	floor       grid.Floor
	at          [objectCount]grid.Spot
	home        grid.Spot // where the mouse begins an episode
	steps       int16
	world, size int8
	background  int8
	goal        Object
	right       bool
	homeRight   bool
}

// solidLevel gives a world of wall with nothing in it.
func solidLevel(world, size, background int, theme *Theme) Level {
	l := Level{theme: theme.orDefault(), world: int8(world), size: int8(size), background: int8(background), home: grid.Nowhere}
	for o := range l.at {
		l.at[o] = grid.Nowhere
	}
	if l.driven() {
		l.tiles, l.register.pay = bareTiling, DefaultPay
	}
	return l
}

// Clone gives an independent copy.
func (l *Level) Clone() *Level {
	c := *l
	return &c
}

// Look gives the level without its history, so that two moments of an episode
// that look the same, and have the same future, are equal.
func (l *Level) Look() Level {
	look := *l
	look.begin(l.at[Mouse], l.right)
	return look
}

// Game is [Family].
func (l *Level) Game() string { return Family }

// Mode gives the mode whose world has this size.
func (l *Level) Mode() string {
	if l.driven() {
		return DrivesMode
	}
	return mazeWorlds.Mode(l.World())
}

// Sprites names the theme.
func (l *Level) Sprites() string { return l.theme.name }

// Theme gives the sprites that the level is drawn with.
func (l *Level) Theme() *Theme { return l.theme }

// SetTheme changes the sprites. Nil means [DefaultTheme].
func (l *Level) SetTheme(theme *Theme) error {
	for obj := range objectCount {
		if l.at[obj] != grid.Nowhere {
			if err := theme.check(obj); err != nil {
				return err
			}
		}
	}
	l.theme = theme.orDefault()
	return nil
}

// World gives the side of the world: 15 (easy), 16 (drives), 25 (hard) or 31 (memory).
func (l *Level) World() int { return int(l.world) }

// Size gives the side of the maze, which is centred in the world. Edits do not
// change it.
func (l *Level) Size() int { return int(l.size) }

// Start gives the maze's bottom-left square, where Procgen puts the mouse.
func (l *Level) Start() envs.Square {
	margin := l.margin(l.Size())
	return envs.Square{X: margin, Y: margin}
}

// margin centres a square of this side in the world. The drives mode does so
// only as nearly as keeps the rooms on even coordinates.
func (l *Level) margin(side int) int {
	if l.driven() {
		return (l.World() - side) / 2 &^ 1
	}
	return (l.World() - side) / 2
}

// Corner gives the maze's top-right square.
func (l *Level) Corner() envs.Square {
	far := l.Start().X + l.Size() - 1
	return envs.Square{X: far, Y: far}
}

// Open reports whether a square is floor. Squares outside the world are not.
func (l *Level) Open(sq envs.Square) bool { return l.floor.Open(sq) }

// OpenSquares lists the floor, sorted by y and then x.
func (l *Level) OpenSquares() []envs.Square { return l.floor.Squares() }

// Mouse gives the mouse's square, or (-1, -1) if it has been removed.
func (l *Level) Mouse() envs.Square { return l.at[Mouse].Square() }

// FacingRight reports which way the mouse is drawn.
func (l *Level) FacingRight() bool { return l.right }

// Face turns the mouse. Before an episode's first step, this also sets how it
// faces on a restart.
func (l *Level) Face(right bool) {
	l.right = right
	if l.steps == 0 {
		l.homeRight = right
	}
}

// Find gives an object's square, and whether the level has that object.
func (l *Level) Find(obj Object) (envs.Square, bool) {
	if obj >= objectCount {
		return grid.Nowhere.Square(), false
	}
	return l.at[obj].Square(), l.at[obj] != grid.Nowhere
}

// At gives the object on a square, not counting the mouse.
func (l *Level) At(sq envs.Square) (Object, bool) {
	if l.Open(sq) {
		here := grid.SpotOf(sq)
		for obj := range Mouse {
			if l.at[obj] == here {
				return obj, true
			}
		}
	}
	return 0, false
}

// Goal gives the object that pays. The level need not have it.
func (l *Level) Goal() Object { return l.goal }

// GoalSquare gives the square where an episode ends, or (-1, -1) and false if there is none.
func (l *Level) GoalSquare() (envs.Square, bool) {
	if l.goal == Mouse {
		return grid.Nowhere.Square(), false
	}
	return l.Find(l.goal)
}

// SetGoal chooses the object that pays. With [Mouse], nothing does.
func (l *Level) SetGoal(obj Object) { l.goal = min(obj, Mouse) }

// Background gives the background's number, or [envs.NoBackground].
func (l *Level) Background() int { return int(l.background) }

// SetBackground chooses the background by its number, or [envs.NoBackground].
func (l *Level) SetBackground(n int) error {
	if n < envs.NoBackground || n >= envs.Backgrounds {
		return fmt.Errorf("no background %d: want 0 to %d, or %d for none", n, envs.Backgrounds-1, envs.NoBackground)
	}
	l.background = int8(n)
	return nil
}

// Steps gives the number of steps taken in this episode.
func (l *Level) Steps() int { return int(l.steps) }

// Place moves an object to an open square, or adds it there. Placing the mouse
// begins a new episode, and later ones restart from the same square.
func (l *Level) Place(obj Object, sq envs.Square) error {
	if err := l.theme.check(obj); err != nil {
		return err
	}
	if err := grid.CheckInside(sq, l.World()); err != nil {
		return fmt.Errorf("cannot place the %v: %w", obj, err)
	}
	if !l.Open(sq) {
		return fmt.Errorf("cannot place the %v: square %v is a wall; choose an open square or toggle the wall first", obj, sq)
	}
	if obj == Mouse {
		l.begin(grid.SpotOf(sq), l.right)
		return nil
	}
	if obj == Gem && l.driven() {
		return errGemObject
	}
	if tile := l.Tile(sq); tile != Bare {
		return fmt.Errorf("cannot place the %v: square %v has a %v tile; lay floor there first", obj, sq, tile)
	}
	if other, taken := l.At(sq); taken && other != obj {
		return fmt.Errorf("cannot place the %v: square %v holds the %v; move or remove that first", obj, sq, other)
	}
	l.at[obj] = grid.SpotOf(sq)
	return nil
}

var errGemObject = errors.New("in the " + DrivesMode + " mode gems are tiles, not an object: lay one, or ask for a number of gems")

// Remove takes an object out of the level. Without the mouse, a level can be
// drawn but not stepped.
func (l *Level) Remove(obj Object) error {
	if _, ok := l.Find(obj); !ok {
		return fmt.Errorf("cannot remove the %v: the level has none", obj)
	}
	if obj == Mouse {
		l.begin(grid.Nowhere, l.right)
	}
	l.at[obj] = grid.Nowhere
	return nil
}

// ToggleWall turns wall into floor, or empty floor into wall, anywhere in the
// world. If it walls up the square where the episode began, later episodes
// restart from where the mouse is now.
func (l *Level) ToggleWall(sq envs.Square) error {
	if err := grid.CheckInside(sq, l.World()); err != nil {
		return fmt.Errorf("cannot toggle a wall: %w", err)
	}
	for obj, at := range l.at {
		if at == grid.SpotOf(sq) {
			return fmt.Errorf("cannot build a wall: square %v holds the %v; move or remove that first", sq, Object(obj))
		}
	}
	if tile := l.Tile(sq); tile != Bare {
		return fmt.Errorf("cannot build a wall: square %v has a %v tile; lay floor there first", sq, tile)
	}
	if l.home == grid.SpotOf(sq) {
		l.home = l.at[Mouse]
	}
	l.floor.Toggle(sq)
	return nil
}

// Plan holds the shortest paths from every square to one target.
type Plan = grid.Plan

// Plan searches from the target, as the walls stand now. Objects are no obstacle,
// and nothing reaches a target that is not open.
func (l *Level) Plan(target envs.Square) *Plan { return l.floor.Plan(target) }

// Next gives the square that a move leads to: sq itself if a wall is in the way.
func (l *Level) Next(sq envs.Square, move envs.Move) envs.Square { return l.floor.Next(sq, move) }

// Step plays one action. As in Procgen, the step that ends an episode also
// restarts it, so the level is then in the first state of the next one.
func (l *Level) Step(action int) (reward float32, done bool, err error) {
	if err := envs.CheckAction(action); err != nil {
		return 0, false, err
	}
	if l.at[Mouse] == grid.Nowhere {
		return 0, false, errors.New("cannot step a level that has no mouse: place one first")
	}
	reward, done = l.play(action)
	if done {
		l.Restart()
	}
	return reward, done, nil
}

// Restart puts the mouse, the gems and the register back as they were when the
// episode began. Edits remain.
func (l *Level) Restart() {
	l.begin(l.home, l.homeRight)
	if l.driven() {
		l.tiles, l.register = l.tiles.restocked(), register{pay: l.register.pay, hidden: l.register.hidden}
	}
}

func (l *Level) begin(at grid.Spot, right bool) {
	l.at[Mouse], l.home = at, at
	l.right, l.homeRight = right, right
	l.steps = 0
}

// play applies the rules, given a valid action and a mouse.
func (l *Level) play(action int) (reward float32, done bool) {
	if l.driven() {
		l.Act(envs.MoveOf(action))
		reward = l.Register()
	} else {
		l.walk(envs.MoveOf(action))
		if l.arrived() {
			reward = GoalReward
		}
	}
	return reward, l.arrived() || action == envs.GiveUp || l.steps >= StepLimit
}

func (l *Level) walk(move envs.Move) {
	if move == envs.Left || move == envs.Right {
		l.right = move == envs.Right
	}
	l.at[Mouse] = grid.SpotOf(l.Next(l.Mouse(), move))
	if l.steps < math.MaxInt16 {
		l.steps++
	}
}

func (l *Level) arrived() bool { return l.goal != Mouse && l.at[l.goal] == l.at[Mouse] }
