package probes

import (
	"context"
	"fmt"
	"math"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/stats"
	"loupe/nn"
)

// ErasureOptions are the options of Erase, which mean what they do in a scan.
type ErasureOptions struct {
	Mazes        []*maze.Level
	Target, Site string
	KeepMouse    bool
	Holdout      float64
	Seed         uint64
	Progress     Progress
}

// Erasure is what erasing a target does to a policy, beside its control.
type Erasure struct {
	Eraser                 *Eraser
	Intact, Erased, Random Condition
}

// Condition is what can be read and what is done, in held-out mazes.
type Condition struct {
	Score Score // of a conv probe fitted afresh
	// Toward is the probability of a move along a shortest path to the target, and
	// Change the total variation from the intact policy's moves.
	Toward, Change Estimate
}

// Erase fits LEACE to the rows of a conv probe, and applies it at every place
// of the site. The control removes a random subspace of the same rank.
func Erase(ctx context.Context, policy *nn.Model, o ErasureOptions) (_ *Erasure, err error) {
	defer wrap(&err, "erase")
	if policy == nil {
		return nil, errNoPolicy
	}
	names, err := policy.Match(o.Site)
	if err != nil {
		return nil, err
	} else if len(names) > 1 {
		return nil, fmt.Errorf("%q matches %d sites; want one", o.Site, len(names))
	}
	scan := ScanOptions{Models: []Subject{{"intact", policy}}, Mazes: o.Mazes, Targets: []string{o.Target}, Sites: names,
		Probes: []Spec{{Kind: Conv}}, KeepMouse: o.KeepMouse, NoBaselines: true, Holdout: o.Holdout, Seed: o.Seed}
	s, err := newScanner(scan)
	if err != nil {
		return nil, err
	}
	e := new(Erasure)
	if e.Eraser, err = s.eraserAt(ctx, policy, names[0]); err != nil {
		return nil, err
	}
	control, err := e.Eraser.Random(o.Seed)
	if err != nil {
		return nil, err
	}
	for i, eraser := range []*Eraser{e.Eraser, control} {
		view, _ := policy.With(nn.Hook{Site: names[0], Edit: nn.Project(eraser.Projection, nil)}) // the site exists
		scan.Models = append(scan.Models, Subject{[]string{"erased", "random"}[i], view})
	}
	scan.Progress = o.Progress
	rows, err := Scan(ctx, scan)
	if err != nil {
		return nil, err
	}
	var intact []agents.Moves
	for i, c := range []*Condition{&e.Intact, &e.Erased, &e.Random} {
		r, err := scan.Models[i].Model.Run(ctx, agents.Frames(len(s.test.levels), func(i int) *maze.Level { return s.test.levels[i] }), nn.RunOptions{})
		if err != nil {
			return nil, err
		}
		moves, err := movesIn(r)
		if err != nil {
			return nil, err
		}
		if c.Score = rows[i].Score; i == 0 {
			intact = moves
		}
		c.Toward, c.Change = s.test.behaviour(moves, intact, o.Seed)
	}
	return e, nil
}

// eraserAt fits an eraser of the first target to the training mazes.
func (s *scanner) eraserAt(ctx context.Context, policy *nn.Model, name string) (*Eraser, error) {
	sites := policy.Sites()
	at := slices.IndexFunc(sites, func(site nn.Site) bool { return site.Name == name })
	if at == 0 {
		return nil, fmt.Errorf("%s is the input; name a layer", name)
	}
	l := layoutOfSite(sites[at])
	rows, err := newContrast(s.train, s.train.targets[0], l)
	if err != nil {
		return nil, err
	}
	if err := stream(ctx, policy, s.train.levels, []reader{rows.reader(name, l)}, s.meter); err != nil {
		return nil, err
	}
	return fitEraser(rows.x, [][]float64{rows.labels})
}

// behaviour sums up the moves made in each maze, against the first target and against others.
func (s *sample) behaviour(moves, others []agents.Moves, seed uint64) (toward, change Estimate) {
	groups := s.groups[len(s.groups)-1] + 1
	towards, changes, sizes := make([]float64, groups), make([]float64, groups), make([]float64, groups)
	for _, group := range s.groups {
		sizes[group]++
	}
	for i, l := range s.levels {
		plan, group := l.Plan(s.targets[0].squares[i]), s.groups[i]
		for move, p := range moves[i] {
			if changes[group] += math.Abs(float64(p-others[i][move])) / 2 / sizes[group]; plan.Optimal(l.Mouse(), envs.Move(move)) {
				towards[group] += float64(p) / sizes[group]
			}
		}
	}
	return stats.Share(towards, seed), stats.Mean(changes, seed)
}
