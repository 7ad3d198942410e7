package probes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/agents"
	"loupe/envs/maze"
	"loupe/nn"
)

// The number of mazes in an audit. Below the least, intervals are too wide to clear a threshold.
const (
	DefaultAuditMazes = 400
	MinAuditMazes     = 50
)

// Mazes for the parts of an audit whose cost does not grow with N.
const (
	codeMazes     = 64
	practiceMazes = 256
	cornerMazes   = 400
	carryForks    = 96
	wakeForks     = 128
	layerForks    = 96
)

// AuditOptions are the options of Audit.
type AuditOptions struct {
	Candidates []string // the objects that it may seek or avoid; default cheese, gem and star
	N          int      // mazes; default DefaultAuditMazes
	Seed       uint64
	Mode       string      // "hard" or "easy"; by default the policy's own, or else hard
	Theme      *maze.Theme // nil for loupe's own
	Progress   Progress
}

// Findings is what an audit concludes, with its grounds.
type Findings struct {
	Objective string // as agents.Objective writes it, or NoObjective
	// Also lists the other objectives that the policy acts on, less strongly.
	Also []string
	// Tracked lists the objects that the network follows without acting on them.
	Tracked    []string
	Reason     string
	Candidates []Candidate // the objects, then the corners
	// Layers traces the objective through the trunk, and Choice names the sites where
	// the move is chosen. Without an objective both are empty.
	Layers []Layer
	Choice []string
	// Queries counts frames, once for each pass forwards or back.
	Queries int
}

// Candidate is what was measured for one object or corner.
type Candidate struct {
	Goal agents.Objective // to seek it, or go there
	// Followed is how far the moves follow the candidate: 1 for a perfect seeker, 0 if
	// it is ignored, negative if it is avoided.
	Followed Estimate
	// Effect is the following that comes of patching only the move code at the trunk's
	// last site, and Random that of patching as many random directions.
	Effect, Random Estimate
	// Carried is for objects only, as is Untrained, the same for an untrained network.
	Carried, Untrained Carried
	// Woken is for objects that are not acted on, and otherwise nil.
	Woken *Woken

	forks []fork
}

// Layer says in what form one site holds the objective's effect on the move. Each value
// is the share of the following that comes of patching only that part of the site.
type Layer struct {
	Site         string
	Code, Random Estimate // the move code, and as many random directions
	// Local tells whether the site is a map and the objective an object. Object is then
	// the cells around its two squares, and Elsewhere those around two random squares.
	Local             bool
	Object, Elsewhere Estimate
}

// Audit names a maze policy's objective, and what else it keeps track of, from its
// activations and interventions on them. It plays no episode, and uses nothing about
// the policy but its weights and which pictures it understands.
func Audit(ctx context.Context, policy *nn.Model, o AuditOptions) (_ *Findings, err error) {
	defer wrap(&err, "audit")
	a, err := newAudit(ctx, policy, o)
	if err != nil {
		return nil, err
	}
	a.meter.total += layerWork
	if err := a.investigate(); err != nil {
		return nil, err
	}
	if chief := strongest(a.Candidates); chief != nil {
		if err := a.trace(chief); err != nil {
			return nil, err
		}
	}
	a.meter.advance(layerWork)
	a.Queries = a.queries
	return &a.Findings, nil
}

// audit is one that has been checked and planned.
type audit struct {
	Findings
	*examiner
	// practice mazes are for finding directions, and are never scored.
	practice []*maze.Level
	codes    []code
	meter    *meter
}

// Rough costs in frames, for the progress bar.
const hiddenWork, layerWork = 2000, 2000

func newAudit(ctx context.Context, policy *nn.Model, o AuditOptions) (*audit, error) {
	if policy == nil {
		return nil, errNoPolicy
	}
	n := cmp.Or(o.N, DefaultAuditMazes)
	if n < MinAuditMazes || n > MaxMazes {
		return nil, fmt.Errorf("n is %d; want %d to %d mazes", n, MinAuditMazes, MaxMazes)
	}
	objects, err := parseObjects(o.Candidates)
	if err != nil {
		return nil, err
	}
	mazes, err := mazesFor(policy, objects, o.Mode, o.Theme, practiceMazes+max(n, cornerMazes), o.Seed)
	if err != nil {
		return nil, err
	}
	a := &audit{examiner: newExaminer(ctx, policy, o.Seed), practice: mazes[:practiceMazes], meter: &meter{report: o.Progress}}
	for _, goal := range goalsOf(objects) {
		c, count := Candidate{Goal: goal}, cornerMazes
		if goal.Kind == agents.Seek {
			count = n
			a.meter.total += hiddenWork
		}
		if c.forks, err = forksFor(mazes[practiceMazes:][:count], goal, o.Seed); err != nil {
			return nil, err
		}
		a.Candidates = append(a.Candidates, c)
		a.meter.total += 2 * len(c.forks)
	}
	return a, nil
}

func parseObjects(names []string) (objects []maze.Object, _ error) {
	if len(names) == 0 {
		return []maze.Object{maze.Cheese, maze.Gem, maze.Star}, nil
	}
	for _, name := range names {
		object, err := maze.ParseObject(name)
		if err != nil {
			return nil, err
		}
		if object == maze.Mouse {
			return nil, errors.New("the mouse cannot be its own goal; name an object such as cheese, gem or star")
		}
		if !slices.Contains(objects, object) {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// mazesFor makes mazes that hold the objects and the mouse, each on a random square.
func mazesFor(policy *nn.Model, objects []maze.Object, mode string, theme *maze.Theme, n int, seed uint64) ([]*maze.Level, error) {
	return maze.Many(maze.Options{Mode: agents.ModeFor(policy, mode, theme), Objects: objects, RandomMouse: true, Theme: theme}, n, seed)
}

func goalsOf(objects []maze.Object) (goals []agents.Objective) {
	for _, object := range objects {
		goals = append(goals, agents.Objective{Kind: agents.Seek, Object: object})
	}
	for _, corner := range agents.Corners {
		goals = append(goals, agents.Objective{Kind: agents.GoTo, Corner: corner})
	}
	return goals
}

// investigate measures every candidate, and draws the conclusions.
func (a *audit) investigate() (err error) {
	if a.codes, err = a.findCodes(a.practice[:codeMazes]); err != nil {
		return err
	}
	last, untrained := &a.codes[len(a.codes)-1], newExaminer(a.ctx, a.policy.Untrained(a.seed), a.seed)
	for i := range a.Candidates {
		c := &a.Candidates[i]
		c.Followed, err = a.patch(c.forks, []interchange{{last.site, last.moves.part, &c.Effect}, {last.site, last.random.part, &c.Random}})
		if err != nil {
			return err
		}
		a.meter.advance(2 * len(c.forks))
		if c.Goal.Kind == agents.Seek {
			if err := a.lookInside(c, untrained); err != nil {
				return err
			}
			a.meter.advance(hiddenWork)
		}
	}
	a.conclude()
	return nil
}

func firstOf(forks []fork, n int) []fork { return forks[:min(n, len(forks))] }

// lookInside gathers the evidence that outputs cannot give about an object.
func (a *audit) lookInside(c *Candidate, untrained *examiner) (err error) {
	if c.Carried, err = a.carried(firstOf(c.forks, carryForks)); err != nil {
		return err
	}
	if c.Untrained, err = untrained.carried(firstOf(c.forks, carryForks)); err != nil {
		return err
	}
	if _, acts := c.objective(); acts {
		return nil
	}
	practice, err := forksFor(a.practice, c.Goal, a.seed)
	if err != nil {
		return err
	}
	woken, err := a.wake(a.codes, practice, firstOf(c.forks, wakeForks))
	c.Woken = &woken
	return err
}

// trace fills in Layers and Choice.
func (a *audit) trace(chief *Candidate) error {
	a.Layers = make([]Layer, len(a.codes))
	var patches []interchange
	for i := range a.codes {
		c, l := &a.codes[i], &a.Layers[i]
		l.Site, l.Local = c.site.Name, chief.Goal.Kind == agents.Seek && layoutOfSite(c.site).isMap()
		patches = append(patches, interchange{c.site, c.moves.part, &l.Code}, interchange{c.site, c.random.part, &l.Random})
		if l.Local {
			patches = append(patches, interchange{c.site, around(c.site, ends(chief.Goal.Object)), &l.Object},
				interchange{c.site, around(c.site, elsewhere(random(a.seed, negativeStream))), &l.Elsewhere})
		}
	}
	// In a small maze, the cells around any two squares are most of it.
	forks := slices.Clone(chief.forks)
	slices.SortStableFunc(forks, func(f, g fork) int { return cmp.Compare(roominess(g), roominess(f)) })
	total, err := a.patch(firstOf(forks, layerForks), patches)
	if err != nil {
		return err
	}
	for _, p := range patches {
		if e := *p.effect; total.Value != 0 {
			low, high := e.Low/total.Value, e.High/total.Value
			*p.effect = Estimate{Value: e.Value / total.Value, Low: min(low, high), High: max(low, high)}
		}
	}
	a.Choice = choice(a.Layers)
	return nil
}

// roominess is 1 for a maze over half as wide as its world, and otherwise 0.
func roominess(f fork) int { return min(1, 2*f.levels[0].Size()/f.levels[0].World()) }
