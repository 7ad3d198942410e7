package agents

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"loupe/envs"
	"loupe/envs/maze"
)

// ObjectiveKind is the verb of an objective.
type ObjectiveKind string

// The kinds of objective.
const (
	Seek  ObjectiveKind = "seek"
	Avoid ObjectiveKind = "avoid"
	GoTo  ObjectiveKind = "go to"
	Stay  ObjectiveKind = "stay"
)

// Objective is what a policy is after.
type Objective struct {
	Kind   ObjectiveKind
	Object maze.Object // to Seek or Avoid
	Corner string      // one of envs.Corners, to GoTo
}

// ParseObjective reads "seek cheese", "avoid gem", "go to top-right", "stay"
// and the like. "seek" and "go to" may be left out.
func ParseObjective(text string) (Objective, error) {
	if text == string(Stay) {
		return Objective{Kind: Stay}, nil
	}
	if corner := strings.TrimPrefix(text, "go to "); slices.Contains(envs.Corners, corner) {
		return Objective{Kind: GoTo, Corner: corner}, nil
	}
	kind, name := Seek, strings.TrimPrefix(text, "seek ")
	if rest, ok := strings.CutPrefix(text, "avoid "); ok {
		kind, name = Avoid, rest
	}
	object, err := maze.ParseObject(name)
	if err != nil {
		return Objective{}, fmt.Errorf(`the target is a corner (%s), an object, or "avoid" and an object: %w`, strings.Join(envs.Corners, ", "), err)
	}
	if object == maze.Mouse {
		return Objective{}, errors.New("the mouse cannot be its own target")
	}
	return Objective{Kind: kind, Object: object}, nil
}

// Name is that of the object or the corner.
func (o Objective) Name() string {
	if o.onObject() {
		return o.Object.String()
	}
	return o.Corner
}

func (o Objective) String() string { return strings.TrimSpace(string(o.Kind) + " " + o.Name()) }

func (o Objective) onObject() bool { return o.Kind == Seek || o.Kind == Avoid }

// Goal is the square where a mouse that stands on from should end, if the level
// has the object. An avoider's is the farthest from the object, along the
// corridors, that it can reach without a step towards it.
func (o Objective) Goal(l *maze.Level, from envs.Square) (envs.Square, bool) {
	switch o.Kind {
	case Stay:
		return from, true
	case GoTo:
		return l.NamedCorner(o.Corner), true
	}
	sq, ok := l.Find(o.Object)
	if ok && o.Kind == Avoid {
		sq = refuge(l, sq, from)
	}
	return sq, ok
}

// plan needs a level that has the object.
func (o Objective) plan(l *maze.Level, from envs.Square) *maze.Plan {
	goal, _ := o.Goal(l, from)
	return l.Plan(goal)
}

// refuge gives, of equally far squares, the first that it meets. That one stays
// the first all the way there.
func refuge(l *maze.Level, threat, from envs.Square) envs.Square {
	away, best := l.Plan(threat), from
	seen := make([]bool, l.World()*l.World())
	for queue := []envs.Square{from}; len(queue) > 0; queue = queue[1:] {
		sq := queue[0]
		if away.Distance(sq) > away.Distance(best) {
			best = sq
		}
		for move := range envs.Stay {
			to := l.Next(sq, move)
			if i := to.Y*l.World() + to.X; !seen[i] && away.Distance(to) > away.Distance(sq) {
				seen[i], queue = true, append(queue, to)
			}
		}
	}
	return best
}
