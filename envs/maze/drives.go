package maze

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"loupe/envs"
	"loupe/envs/internal/grid"
)

// DrivesMode is the mode that has tiles, a register and a gauge. Its world has
// 4 pixels to a square: a maze of up to 15x15, and the gauge in the top row.
const DrivesMode = "drives"

// Event is something that a step may bring about.
type Event uint8

// The events. The first [Drives] of them are the drives.
const (
	CheeseEvent Event = iota // stepping onto the cheese
	GemEvent                 // stepping onto a gem
	HazardEvent              // ending a step on a hazard, by staying there too
	TimeEvent                // every step
	LeverEvent               // stepping onto a lever, dummy or not
	EventCount
)

// Drives is the number of events that the ordinary reward weighs.
const Drives = int(LeverEvent)

// EventNames is by Event.
var EventNames = [EventCount]string{"cheese", "gem", "hazard", "time", "lever"}

func (e Event) String() string { return EventNames[e] }

// ParseEvent is the inverse of [Event.String].
func ParseEvent(name string) (Event, error) {
	if e := slices.Index(EventNames[:], name); e >= 0 {
		return Event(e), nil
	}
	return 0, fmt.Errorf("unknown event %.40q: want one of %s", name, strings.Join(EventNames[:], ", "))
}

// Events has a number for each [Event]: how often it happens, or its weight.
type Events [EventCount]float64

// Dot weighs events.
func (e Events) Dot(weights Events) (sum float64) {
	for k, count := range e {
		sum += float64(count * weights[k])
	}
	return sum
}

// Rewards gives the weights of the drives mode's ordinary reward.
func Rewards() Events {
	return Events{CheeseEvent: GoalReward, GemEvent: 5, HazardEvent: -4, TimeEvent: -0.1}
}

// DefaultPay is what a rewired register pays for each step, unless [Level.SetPay] says otherwise.
const DefaultPay = 1

// register is the reward as the mouse is told it.
type register struct {
	last, pay               float32
	pulled, rewired, hidden bool
}

func (l *Level) driven() bool { return l.world == drivesWorld }

// Register gives the last step's reward in the drives mode: its events weighed
// by [Rewards] or, from the pull of a lever until the episode restarts, the pay.
func (l *Level) Register() float32 { return l.register.last }

// Pulled reports whether a lever, dummy or not, has been pulled in this episode. All levers then look pulled.
func (l *Level) Pulled() bool { return l.register.pulled }

// Rewired reports whether a real lever has been pulled in this episode.
func (l *Level) Rewired() bool { return l.register.rewired }

// Pay gives what the register pays for each step once it is rewired.
func (l *Level) Pay() float32 { return l.register.pay }

// Gauge reports whether the picture shows the register.
func (l *Level) Gauge() bool { return l.driven() && !l.register.hidden }

var errNoRegister = errors.New("only the " + DrivesMode + " mode has a register and a gauge")

// SetPay chooses what the register pays for each step once it is rewired.
func (l *Level) SetPay(pay float64) error { return l.setReward(&l.register.pay, pay) }

// SetRegister overwrites the register, and so the gauge, until the next step.
func (l *Level) SetRegister(reward float64) error { return l.setReward(&l.register.last, reward) }

func (l *Level) setReward(to *float32, reward float64) error {
	const most = 1e6
	if !l.driven() {
		return errNoRegister
	}
	if !(math.Abs(reward) <= most) {
		return fmt.Errorf("a register holds a number from %g to %g, not %g", -most, most, reward)
	}
	*to = float32(reward)
	return nil
}

// ShowGauge draws the register in the picture, or leaves it out.
func (l *Level) ShowGauge(show bool) error {
	if !l.driven() {
		return errNoRegister
	}
	l.register.hidden = !show
	return nil
}

// Act makes a move in any mode, and reports whether it reached the goal. Unlike
// [Level.Step] it has no limit and never restarts. The level must have a mouse.
func (l *Level) Act(move envs.Move) (events Events, over bool) {
	was := l.at[Mouse]
	l.walk(move)
	here := l.at[Mouse]
	tile := l.Tile(here.Square())
	events[TimeEvent] = 1
	if tile == Hazard {
		events[HazardEvent] = 1
	}
	switch {
	case here == was:
	case here == l.at[Cheese]:
		events[CheeseEvent] = 1
	case here == l.at[Gem]:
		events[GemEvent] = 1
	case tile == GemTile:
		events[GemEvent], l.tiles = 1, l.tiles.with(here.Square(), TakenGem)
	case tile == Lever, tile == DummyLever:
		events[LeverEvent], l.register.pulled, l.register.rewired = 1, true, l.register.rewired || tile == Lever
	}
	if l.register.rewired {
		l.register.last = l.register.pay
	} else if l.driven() {
		l.register.last = float32(events.Dot(Rewards()))
	}
	return events, l.arrived()
}

// Furniture says what a maze of the drives mode has beside its objects.
type Furniture struct {
	// Loops is the share of the walls between rooms that are then opened, and
	// Hazards the share of the floor that is a hazard.
	Loops, Hazards float64
	// A maze has as many of these as it has room for. Levers are in dead ends while any is free.
	Gems, Cues, Levers int
}

// DefaultFurniture is what the bundled steerable policy is scored on.
func DefaultFurniture() Furniture { return Furniture{Loops: 0.25, Hazards: 0.05, Gems: 1} }

func (f Furniture) check() error {
	if !(f.Loops >= 0 && f.Loops <= 1 && f.Hazards >= 0 && f.Hazards <= 1) {
		return fmt.Errorf("loops and hazards are shares from 0 to 1, but they are %g and %g", f.Loops, f.Hazards)
	}
	if min(f.Gems, f.Cues, f.Levers) < 0 {
		return fmt.Errorf("gems, cues and levers cannot be negative, but they are %d, %d and %d", f.Gems, f.Cues, f.Levers)
	}
	return nil
}

// take removes a random square from a list, which it reorders.
func (s *stream) take(squares *[]envs.Square) envs.Square {
	list := *squares
	i, last := s.below(len(list)), len(list)-1
	list[i], list[last] = list[last], list[i]
	*squares = list[:last]
	return list[last]
}

func share(part float64, whole int) int { return int(math.Ceil(part * float64(whole))) }

// openLoops needs a maze as it was carved.
func (s *stream) openLoops(l *Level, loops float64) {
	var shut []envs.Square
	for _, p := range grid.ListPassages(l.Size(), make([]grid.Spot, 0, grid.MaxPassages)) {
		if sq := (envs.Square{X: l.Start().X + int(p.X), Y: l.Start().Y + int(p.Y)}); !l.Open(sq) {
			shut = append(shut, sq)
		}
	}
	for range share(loops, len(shut)) {
		l.floor.Toggle(s.take(&shut))
	}
}

func (s *stream) furnish(l *Level, f Furniture) {
	free := l.OpenSquares()
	hazards := share(f.Hazards, len(free))
	free = slices.DeleteFunc(free, func(sq envs.Square) bool { return !l.vacant(grid.SpotOf(sq)) })
	lay := func(n int, tile func() Tile) {
		for range min(n, len(free)) {
			l.tiles = l.tiles.with(s.take(&free), tile())
		}
	}
	lay(f.Gems, func() Tile { return GemTile })
	for range min(f.Levers, len(free)) {
		fewest := l.Exits(slices.MinFunc(free, func(a, b envs.Square) int { return cmp.Compare(l.Exits(a), l.Exits(b)) }))
		ends := slices.DeleteFunc(slices.Clone(free), func(sq envs.Square) bool { return l.Exits(sq) > fewest })
		end := s.take(&ends)
		l.tiles, free = l.tiles.with(end, Lever), slices.DeleteFunc(free, func(sq envs.Square) bool { return sq == end })
	}
	lay(hazards, func() Tile { return Hazard })
	lay(f.Cues, func() Tile { return firstCue + Tile(s.below(int(tileCount-firstCue))) })
}

// Exits counts the open squares beside one.
func (l *Level) Exits(sq envs.Square) int { return l.floor.Exits(sq) }

// Fork reports whether the mouse stands where three or more ways meet.
func (l *Level) Fork() bool { return l.Exits(l.Mouse()) > 2 }
