package main

import (
	"encoding/json"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"loupe/agents/ppo"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/files"
	"loupe/nn"
)

// Each run is one rollout of a fresh policy and the learning from it, with Adam alone.
// ppo has the default recipe. ppo-plain has Langosco's on a shorter rollout, and
// sends every step through the network as the peer does.
func init() {
	small, plain := ppo.Defaults(), ppo.Langosco()
	small.Optimiser, plain.Envs, plain.Horizon = plain.Optimiser, 64, 32
	for _, name := range []string{"ppo", "ppo-plain"} {
		settings := func(j job) ppo.Settings {
			s := map[string]ppo.Settings{"ppo": small, "ppo-plain": plain}[name]
			if j.Quick {
				s.Envs, s.Horizon = 4, 8
			}
			s.Steps = s.Envs * s.Horizon
			return s
		}
		tasks[name] = func(j job) (work, error) { return reinforce(j, settings(j)) }
		added = append(added, trial{name: name, prepares: true, run: func(b *bench) ([]row, error) {
			j := b.fill(job{Task: name, Width: 1, N: 128})
			j.Options = map[string]any{"timed": settings(j), "compared": repeatable(settings(j))}
			if err := j.writeWorld(repeatable(settings(j))); err != nil {
				return nil, err
			}
			return match{job: j, script: "ppo.py", target: 2.5, tolerance: gradientTolerance}.run(b)
		}})
	}
}

// repeatable makes the result depend neither on shuffling nor on the signs of tiny gradients.
func repeatable(s ppo.Settings) ppo.Settings {
	s.Envs, s.Epochs, s.Minibatches, s.Optimiser.Adam, s.Optimiser.Epsilon = min(s.Envs, 8), 2, 1, 0.3, 1
	s.Steps = s.Envs * s.Horizon
	return s
}

func (j job) smallMazes() ([]*maze.Level, error) {
	return maze.Many(maze.Options{MaxSize: 7}, j.N, seed)
}

// world is the mazes as tables, so that the peer spends no time stepping or drawing
// them, and one rollout of loupe's, which the peer learns from to compare results.
type world struct {
	// Next is by frame and action, and is -1 at the cheese.
	Next   [][envs.Actions]int
	Starts []int
	Limit  int
	// Actions and Begun are by environment: its actions, and each episode's first frame.
	Actions, Begun [][]int

	envs.World `json:"-"`
	frames     map[string]int
	stepped    int // the environment that stepped last
}

func poseName(l *maze.Level) string {
	posed := l.Clone()
	_ = posed.Place(maze.Mouse, l.Mouse()) // which forgets the steps taken
	return posed.Text()
}

func (j job) writeWorld(s ppo.Settings) error {
	levels, err := j.smallMazes()
	if err != nil {
		return err
	}
	w := &world{Limit: maze.StepLimit, frames: map[string]int{}, Actions: make([][]int, s.Envs), stepped: -1}
	var states []*maze.Level
	number := func(l *maze.Level) int {
		if _, ok := w.frames[poseName(l)]; !ok {
			w.frames[poseName(l)], states = len(states), append(states, l)
		}
		return w.frames[poseName(l)]
	}
	for _, l := range levels {
		w.Starts = append(w.Starts, number(l))
	}
	for i := 0; i < len(states); i++ {
		var next [envs.Actions]int
		for action := range next {
			l := states[i].Clone()
			if _, over := l.Act(envs.MoveOf(action)); over {
				next[action] = -1
			} else {
				next[action] = number(l)
			}
		}
		w.Next = append(w.Next, next)
	}
	if w.World, err = maze.WorldOf(levels); err != nil {
		return err
	}
	policy, err := nn.Impala(j.Width, seed)
	if err != nil {
		return err
	}
	if err := policy.Save(j.weights(), false); err != nil {
		return err
	}
	if _, err := ppo.Train(ctx, policy, ppo.Options{Settings: s, Task: ppo.Task{Environment: w}, Seed: seed}); err != nil {
		return err
	}
	text, err := json.Marshal(w)
	if err != nil {
		return err
	}
	if err := files.Write(filepath.Join(j.Dir, "world.json"), text); err != nil {
		return err
	}
	return writeFrames(j.Dir, states)
}

// Start records an episode. The environments begin in turn, and later each one
// just after its own last step.
func (w *world) Start(level uint64, rng *rand.Rand) (envs.Game, error) {
	game, err := w.World.Start(level, rng)
	if err != nil {
		return nil, err
	}
	env := w.stepped
	if env < 0 {
		env, w.Begun = len(w.Begun), append(w.Begun, nil)
	}
	w.Begun[env] = append(w.Begun[env], w.frames[poseName(game.(*maze.Game).Level)])
	return recorded{game, w, env}, nil
}

// Rules leaves out the traits, which can read only a maze's own games.
func (w *world) Rules() envs.Rules {
	rules := w.World.Rules()
	rules.Traits = nil
	return rules
}

type recorded struct {
	envs.Game
	world *world
	env   int
}

func (r recorded) Step(action int, events []float32) (bool, error) {
	r.world.Actions[r.env], r.world.stepped = append(r.world.Actions[r.env], action), r.env
	return r.Game.Step(action, events)
}

// reinforce gives as outputs how the repeatable run changes the weights, but for
// the value's, which loupe returns in other units.
func reinforce(j job, s ppo.Settings) (work, error) {
	initial, err := nn.Load(j.weights())
	if err != nil {
		return work{}, err
	}
	levels, err := j.smallMazes()
	if err != nil {
		return work{}, err
	}
	mazes, err := maze.WorldOf(levels)
	if err != nil {
		return work{}, err
	}
	o, compared := ppo.Options{Settings: repeatable(s), Task: ppo.Task{Environment: mazes}, Seed: seed}, initial.Clone()
	if _, err := ppo.Train(ctx, compared, o); err != nil {
		return work{}, err
	}
	o.Settings = s
	return work{items: s.Steps,
		run: func() error {
			o.Seed++
			_, err := ppo.Train(ctx, initial.Clone(), o)
			return err
		},
		outputs: func() (changes [][]float32) {
			for _, p := range slices.SortedFunc(slices.Values(compared.Params()), func(a, b *nn.Param) int { return strings.Compare(a.Name, b.Name) }) {
				if !strings.HasPrefix(p.Name, "fc_value") {
					change := slices.Clone(p.Data)
					for i, before := range initial.Params()[p.ID].Data {
						change[i] -= before
					}
					changes = append(changes, change)
				}
			}
			return changes
		}}, nil
}
