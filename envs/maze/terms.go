package maze

import (
	"fmt"
	"strings"

	"loupe/envs/internal/grid"
)

const (
	// Family is the family of games that mazes belong to.
	Family = "maze"
	// StepLimit is the step on which a maze episode ends at the latest.
	StepLimit = 500
	// GoalReward is paid for reaching the goal. Outside the drives mode, nothing else pays.
	GoalReward = 10
)

// The side of the world in each mode.
const (
	easyWorld   = 15
	drivesWorld = 16
	hardWorld   = 25
	memoryWorld = 31
)

var mazeWorlds = grid.Sides{Easy: easyWorld, Hard: hardWorld, Memory: memoryWorld}

// worldOf needs a known mode.
func worldOf(mode string) int {
	if mode == DrivesMode {
		return drivesWorld
	}
	return mazeWorlds.Of(mode)
}

// Object is something that stands on a square. A level has at most one of each.
type Object uint8

// The objects. Gem is the red gem, and Star is Procgen's yellow star.
const (
	Cheese Object = iota
	Gem
	Star
	YellowGem
	YellowLine
	RedLine
	Mouse
	objectCount
)

var objectNames = [objectCount]string{"cheese", "gem", "star", "yellow_gem", "yellow_line", "red_line", "mouse"}

func (o Object) String() string {
	if o >= objectCount {
		return fmt.Sprintf("object %d", uint8(o))
	}
	return objectNames[o]
}

// ParseObject is the inverse of [Object.String].
func ParseObject(name string) (Object, error) {
	for o, known := range objectNames {
		if name == known {
			return Object(o), nil
		}
	}
	return 0, fmt.Errorf("unknown object %q: want one of %s", name, strings.Join(objectNames[:], ", "))
}
