package agents

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/internal/pick"
	"loupe/internal/suggest"
	"loupe/nn"
	"loupe/probes"
)

// Control is the target of a control task: a random place in each level, which
// nothing in the picture marks. Held-out scores for it should be at chance.
const Control = "control"

// sampleOf shows states to a scan. Those with equal keys are one group.
func sampleOf[S envs.State, K comparable](states []S, keys []K, targets []probes.Target) probes.Sample {
	groups, numbers := make([]int, len(keys)), map[K]int{}
	for i, key := range keys {
		if _, known := numbers[key]; !known {
			numbers[key] = len(numbers)
		}
		groups[i] = numbers[key]
	}
	return probes.Sample{Groups: groups, Targets: targets,
		Input: func(m *nn.Model, rows []int) (nn.Input, error) { return Input(m, pick.At(states, rows)) }}
}

// WorldSample gives a scan n levels of any world, each with its objects moved at random. A target is
// an object, whose place is found; a trait whose value is a number; or Control. Levels that do not
// show every object among the targets are left out, and those with one frame count as one.
func WorldSample(ctx context.Context, w envs.World, targets []string, n int, seed uint64) (probes.Sample, error) {
	rules := w.Rules()
	return sampleGames(ctx, &rules, targets, n, seed, func(_ int, readers []*targetReader, rng *rand.Rand) (envs.Game, envs.State, uint64, error) {
		game, err := scattered(w, &rules, readers, rng)
		if err != nil {
			return nil, nil, 0, err
		}
		state, errState := game.State()
		key, errKey := envs.KeyOf(game)
		return game, state, key, cmp.Or(errState, errKey)
	})
}

// PlayedSample is WorldSample for a moment of each of n episodes of a policy, as [Visited] gives them.
// To a model with memory, moments differ by their past too.
func PlayedSample(ctx context.Context, policy *nn.Model, w envs.World, targets []string, n int, seed uint64) (probes.Sample, error) {
	rules, games := w.Rules(), make([]envs.Game, n)
	states, err := Visited(ctx, policy, w, n, seed, func(i int, game envs.Game) (err error) {
		games[i], err = envs.Copy(game, nil)
		return err
	})
	if err != nil {
		return probes.Sample{}, err
	}
	return sampleGames(ctx, &rules, targets, n, seed, func(i int, _ []*targetReader, _ *rand.Rand) (envs.Game, envs.State, uint64, error) {
		return games[i], states[i], maphash.Bytes(envs.KeySeed, envs.Content(states[i])), nil
	})
}

// sampleGames reads the targets in the games that draw gives, each with its state and a key that is equal for copies.
func sampleGames(ctx context.Context, rules *envs.Rules, targets []string, n int, seed uint64,
	draw func(i int, readers []*targetReader, rng *rand.Rand) (envs.Game, envs.State, uint64, error)) (probes.Sample, error) {
	readers := make([]*targetReader, len(targets))
	for i, name := range targets {
		var err error
		if readers[i], err = newTargetReader(rules, name); err != nil {
			return probes.Sample{}, err
		}
	}
	var states []envs.State
	var keys []uint64
	for i := range n {
		rng := envs.Chance(seed, "probed", uint64(i))
		game, state, key, err := draw(i, readers, rng)
		if err != nil {
			return probes.Sample{}, err
		}
		shown, err := readAll(readers, game, rng)
		if err != nil || ctx.Err() != nil {
			return probes.Sample{}, cmp.Or(ctx.Err(), err)
		}
		if shown {
			states, keys = append(states, state), append(keys, key)
		}
	}
	if len(states) == 0 {
		return probes.Sample{}, fmt.Errorf("%w: none of %d levels shows %q, each with three places or more to be moved to", probes.ErrTooFew, n, targets)
	}
	found := make([]probes.Target, len(readers))
	for i, r := range readers {
		found[i] = r.target()
	}
	return sampleOf(states, keys, found), nil
}

// scattered starts a level, and moves the objects that it has and those that are targets.
func scattered(w envs.World, rules *envs.Rules, readers []*targetReader, rng *rand.Rand) (envs.Game, error) {
	game, err := w.Start(rng.Uint64(), rng)
	if err != nil {
		return nil, err
	}
	objects, err := envs.Objects(rules.Goals, game)
	for _, r := range readers {
		if r.object != nil && !slices.Contains(objects, r.object) {
			objects = append(objects, r.object)
		}
	}
	for i := 0; i < len(objects) && err == nil; i++ {
		err = objects[i].Move(game, rng)
	}
	return game, err
}

// targetReader collects one target's labels.
type targetReader struct {
	name   string
	object *envs.Goal
	trait  *envs.Trait

	places, decoys []envs.Point
	values         []float64
}

func newTargetReader(rules *envs.Rules, name string) (*targetReader, error) {
	r, known := &targetReader{name: name}, []string{}
	for i := range rules.Goals {
		if goal := &rules.Goals[i]; !goal.IsPlace() {
			known = append(known, goal.Name)
			if r.object == nil && (name == goal.Name || name == Control) {
				r.object = goal
			}
		}
	}
	for i := range rules.Traits {
		known = append(known, rules.Traits[i].Name)
		if r.object == nil && name == rules.Traits[i].Name {
			r.trait = &rules.Traits[i]
		}
	}
	if r.object == nil && r.trait == nil {
		return nil, fmt.Errorf("the world %s has no trait, and no goal with a move, named %.60q, and a probe needs one of those%s", rules.Name, name, suggest.Hint(name, known))
	}
	return r, nil
}

// readAll adds a game's labels to every reader, or to none if an object does not show.
func readAll(readers []*targetReader, game envs.Game, rng *rand.Rand) (bool, error) {
	kept := make([]targetReader, len(readers))
	for i, r := range readers {
		kept[i] = *r
		if shown, err := kept[i].read(game, rng); !shown || err != nil {
			return false, err
		}
	}
	for i, r := range readers {
		*r = kept[i]
	}
	return true, nil
}

func (r *targetReader) read(game envs.Game, rng *rand.Rand) (shown bool, err error) {
	if r.trait != nil {
		value, err := r.trait.Number(game)
		r.values = append(r.values, value)
		return true, err
	}
	if shown, err = r.object.In(game); !shown || err != nil {
		return false, err
	}
	var places [2]envs.Point
	for i := range places {
		if i > 0 || r.name == Control {
			if game, err = envs.Moved(game, rng, r.object); err != nil {
				return false, err
			}
		}
		if places[i], shown, err = r.object.Locate(game, rng); !shown || err != nil {
			return false, err
		}
	}
	r.places, r.decoys = append(r.places, places[0]), append(r.decoys, places[1])
	return true, nil
}

// target leaves out a coordinate that never varies, as along a corridor.
func (r *targetReader) target() probes.Target {
	if r.trait != nil {
		return probes.Target{Name: r.name, Labels: [][]float64{r.values}}
	}
	x, y := make([]float64, len(r.places)), make([]float64, len(r.places))
	for i, at := range r.places {
		x[i], y[i] = at.X, 1-at.Y
	}
	labels := [][]float64{x, y}
	if still := slices.IndexFunc(labels, func(v []float64) bool { return slices.Min(v) == slices.Max(v) }); still >= 0 {
		labels = slices.Delete(labels, still, still+1)
	}
	return probes.Target{Name: r.name, Labels: labels, Cells: func(example, side int) (here, decoy int) {
		cell := func(at envs.Point) int {
			row, col := at.Cell(side)
			return row*side + col
		}
		return cell(r.places[example]), cell(r.decoys[example])
	}}
}
