package agents

import (
	"context"
	"math"
	"slices"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
)

// pose is all of a maze's state that changes during an episode, but in the drives mode.
type pose struct {
	envs.Square
	right bool
}

func poseOf(l *maze.Level) pose { return pose{l.Mouse(), l.FacingRight()} }

// after is the pose that a move leads to. Left and right turn the mouse even
// when a wall stops it.
func (p pose) after(l *maze.Level, move envs.Move) pose {
	return pose{l.Next(p.Square, move), move == envs.Right || p.right && move != envs.Left}
}

// view is a level with the mouse in some pose, on an open square.
type view struct {
	level *maze.Level
	pose
}

func (v view) state() *maze.Level {
	l := *v.level
	_ = l.Place(maze.Mouse, v.Square) // the square is open
	l.Face(v.right)
	return &l
}

func frames(views []view) nn.Input {
	return Frames(len(views), func(i int) *maze.Level { return views[i].state() })
}

// tour lists the open squares depth first, so that most are beside the last and
// their frames differ little.
func tour(l *maze.Level) []envs.Square {
	open := l.OpenSquares()
	squares, seen := make([]envs.Square, 0, len(open)), make([]bool, l.World()*l.World())
	var visit func(sq envs.Square)
	visit = func(sq envs.Square) {
		if i := sq.Y*l.World() + sq.X; !seen[i] {
			seen[i], squares = true, append(squares, sq)
			for move := range envs.Stay {
				visit(l.Next(sq, move))
			}
		}
	}
	for _, sq := range open {
		visit(sq)
	}
	return squares
}

// Arrow is what a policy does with the mouse on one square.
type Arrow struct {
	Square envs.Square
	Moves  Moves
	Value  float32

	likeliest envs.Move // that of the likeliest action
}

// Field runs the policy with the mouse on every open square of each level,
// facing as it does there. Progress, if set, is told the share done.
func Field(ctx context.Context, policy *nn.Model, levels []*maze.Level, progress func(float64)) ([][]Arrow, error) {
	if err := checkLevels(policy, levels); err != nil {
		return nil, err
	}
	var views []view
	ends := make([]int, len(levels))
	for i, l := range levels {
		for _, sq := range tour(l) {
			views = append(views, view{l, pose{sq, l.FacingRight()}})
		}
		ends[i] = len(views)
	}
	arrows, err := look(ctx, policy, views, frames(views).Alike(), progress)
	if err != nil {
		return nil, err
	}
	fields, start := make([][]Arrow, len(levels)), 0
	for i, end := range ends {
		fields[i], start = arrows[start:end:end], end
	}
	return fields, nil
}

// look runs the policy on the frames of views.
func look(ctx context.Context, policy *nn.Model, views []view, in nn.Input, progress func(float64)) ([]Arrow, error) {
	arrows := make([]Arrow, len(views))
	return arrows, policy.Stream(ctx, in, nn.RunOptions{}, func(first int, r *nn.Result) error {
		logits, values := r.Logits.Floats(), r.Value.Floats()
		for i, value := range values {
			own := logits[i*envs.Actions:][:envs.Actions]
			moves := MovesOf(own)
			if math.IsNaN(float64(moves[0])) {
				return ErrNoMove
			}
			arrows[first+i] = Arrow{views[first+i].Square, moves, value, envs.MoveOf(slices.Index(own, slices.Max(own)))}
		}
		report(progress, first+len(values), len(views))
		return nil
	})
}

func report(progress func(float64), done, total int) {
	if progress != nil {
		progress(float64(done) / float64(total))
	}
}
