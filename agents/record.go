package agents

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/envs"
	"loupe/internal/suggest"
	"loupe/nn"
	"loupe/nn/tensor"
)

// RecordOptions says which episodes [Record] plays, and what it keeps of each tick.
type RecordOptions struct {
	N      int
	Seed   uint64
	Greedy bool
	Limit  int // 0 for the world's
	// Cache has patterns for sites, and Traits the names of the world's.
	Cache, Traits []string
	// Ticks, if set, are the only ones kept of an episode. Negative ones count from its end.
	Ticks []int
	// States keeps what the policy was shown.
	States bool
	// Patch replaces some of the policy's carried states, on their way into the tick At. Each has a row for every episode, or one for all.
	Patch map[string]*nn.Tensor
	At    int
	// Progress, if set, is told the share done.
	Progress func(float64)
}

// Recording has a row for each tick that was kept, episode by episode.
type Recording struct {
	Cache map[string]*nn.Tensor
	Ticks []Tick
	// Endings has one for each episode.
	Endings []Ending
}

// Tick is a state, and the step that was taken in it.
type Tick struct {
	Episode, Step int
	State         envs.State
	Traits        []any
	Action        envs.Action
	Reward        float64

	// activations has the values of each site that is kept, for some examples of which this is one.
	activations [][]float32
	example     int
}

// Ending is how an episode stands after its last step.
type Ending struct {
	Steps  int
	Return float64
	Action envs.Action
	Traits []any
}

// recorder is a run of Record.
type recorder struct {
	RecordOptions
	*table
	traits  []*envs.Trait
	pays    []float64 // by event
	ticks   [][]Tick  // by episode
	endings []Ending
	// sites are those that are kept, which have width values together. kept counts the ticks that have them.
	sites       []nn.Site
	width, kept int
	patches     []patch
}

// patch is some rows for a part of a [Memory].
type patch struct {
	from int
	rows nn.Matrix
}

// Record plays episodes in a world's levels, those that [Start] gives, and keeps a policy's activations at every tick.
func Record(ctx context.Context, policy *nn.Model, w envs.World, o RecordOptions) (*Recording, error) {
	if o.N < 1 || o.N > MaxEpisodes {
		return nil, fmt.Errorf("cannot play %d episodes: want 1 to %d", o.N, MaxEpisodes)
	}
	r, err := newRecorder(policy, w.Rules(), o)
	if err != nil {
		return nil, err
	}
	err = r.play(ctx, o.N, func(i int) (*Trial, error) {
		game, err := Start(w, o.Seed, i)
		if err != nil {
			return nil, err
		}
		return r.trial(i, game)
	}, r.patchAndStep, o.Progress)
	if err != nil {
		return nil, err
	}
	if o.Patch != nil && !slices.ContainsFunc(r.endings, func(e Ending) bool { return e.Steps > o.At }) {
		return nil, fmt.Errorf("no episode came to tick %d, so nothing was patched", o.At)
	}
	return r.recording()
}

func newRecorder(policy *nn.Model, rules envs.Rules, o RecordOptions) (_ *recorder, err error) {
	if o.Limit != 0 {
		rules.Limit = o.Limit
	}
	r := &recorder{RecordOptions: o, ticks: make([][]Tick, o.N), endings: make([]Ending, o.N)}
	if r.table, err = newTable(policy, rules); err != nil {
		return nil, err
	}
	r.cache, r.seen = o.Cache, r.keep
	names, err := policy.Match(o.Cache...)
	if err != nil {
		return nil, err
	}
	for _, site := range policy.Sites() {
		if slices.Contains(names, site.Name) {
			r.sites, r.width = append(r.sites, site), r.width+lenOf(site)
		}
	}
	for _, name := range o.Traits {
		trait, err := rules.Trait(name)
		if err != nil {
			return nil, err
		}
		r.traits = append(r.traits, trait)
	}
	for _, event := range rules.Events {
		r.pays = append(r.pays, rules.Rewards[event])
	}
	for _, name := range slices.Sorted(maps.Keys(o.Patch)) {
		p, err := patchOf(policy, name, o.Patch[name], o.N)
		if err != nil {
			return nil, err
		}
		r.patches = append(r.patches, p)
	}
	return r, nil
}

func patchOf(policy *nn.Model, name string, value *nn.Tensor, episodes int) (patch, error) {
	if !Remembers(policy) {
		return patch{}, errors.New("the policy carries no state to patch; to edit another site, play a view from policy:with")
	}
	from, names := 0, []string{}
	for _, site := range policy.States() {
		if site.Name != name {
			from, names = from+lenOf(site), append(names, site.Name)
			continue
		}
		rows, shape := max(value.Size("batch"), 1), tensor.Shape{Axes: site.Axes, Sizes: site.Shape}
		if value.Size("batch") > 0 {
			shape = tensor.Shape{Axes: slices.Concat([]string{"batch"}, site.Axes), Sizes: slices.Concat([]int{rows}, site.Shape)}
		}
		if !shape.Equal(tensor.ShapeOf(value)) || rows != 1 && rows != episodes {
			return patch{}, fmt.Errorf("the state %v needs a row for each of the %d episodes, or one for all, but its patch has the shape %s", site, episodes, value.Describe())
		}
		ordered, err := value.Permute(shape.Axes...)
		if err != nil {
			return patch{}, err
		}
		return patch{from, nn.MatrixOf(ordered.Floats(), rows, lenOf(site))}, nil
	}
	return patch{}, fmt.Errorf("the policy carries no state %.60q%s", name, suggest.Hint(name, names))
}

func (r *recorder) trial(i int, game envs.Game) (_ *Trial, err error) {
	o, end := EvaluateOptions{Seed: r.Seed, Greedy: r.Greedy}, &r.endings[i]
	end.Traits, err = r.traitsOf(game)
	return &Trial{Game: game, Rand: o.chance(r.actor.Policy, i), After: func(action envs.Action, events []float32, over bool) (_ bool, err error) {
		tick := &r.ticks[i][len(r.ticks[i])-1]
		tick.Action, tick.Traits = action, end.Traits
		for k, amount := range events {
			tick.Reward += r.pays[k] * float64(amount)
		}
		end.Steps, end.Return, end.Action = end.Steps+1, end.Return+tick.Reward, action
		r.prune(i, over || end.Steps == r.rules.Limit)
		end.Traits, err = r.traitsOf(game)
		return false, err
	}}, err
}

// prune drops the ticks of an episode that are known not to be wanted.
func (r *recorder) prune(i int, ended bool) {
	if r.Ticks == nil {
		return
	}
	steps, before := r.endings[i].Steps, len(r.ticks[i])
	r.ticks[i] = slices.DeleteFunc(r.ticks[i], func(t Tick) bool {
		return !slices.ContainsFunc(r.Ticks, func(wanted int) bool {
			return wanted == t.Step || wanted == t.Step-steps || !ended && wanted < t.Step-steps
		})
	})
	r.kept -= before - len(r.ticks[i])
}

func (r *recorder) traitsOf(game envs.Game) (values []any, _ error) {
	for _, trait := range r.traits {
		value, err := trait.Of(game)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func (r *recorder) patchAndStep(ctx context.Context, seated []*Trial) ([]*Trial, error) {
	for _, trial := range seated {
		if trial.steps != r.At || r.patches == nil {
			continue
		}
		if trial.memory == nil {
			trial.memory = make(Memory, MemoryLen(r.actor.Policy))
		}
		for _, p := range r.patches {
			copy(trial.memory[p.from:], p.rows.Row(trial.number%p.rows.Rows))
		}
	}
	return r.stepAll(ctx, seated)
}

// keep notes a run of the policy.
func (r *recorder) keep(trials []*Trial, states []envs.State, result *nn.Result) error {
	r.kept += len(trials)
	if err := tensor.Fits(2 * float64(r.kept) * float64(r.width)); err != nil {
		return fmt.Errorf("keeping those sites at %d ticks %w: ask for fewer sites, episodes or ticks", r.kept, err)
	}
	values := make([][]float32, len(r.sites))
	for k, site := range r.sites {
		values[k] = result.Cache[site.Name].Floats()
	}
	for i, trial := range trials {
		tick := Tick{Episode: trial.number, Step: trial.steps, activations: values, example: i}
		if r.Ticks != nil { // so that a few ticks do not keep every run
			tick.activations, tick.example = nil, 0
			for k, site := range r.sites {
				tick.activations = append(tick.activations, slices.Clone(values[k][i*lenOf(site):][:lenOf(site)]))
			}
		}
		if r.States {
			tick.State = r.moment(trial, states[i])
		}
		r.ticks[trial.number] = append(r.ticks[trial.number], tick)
	}
	return nil
}

// moment gives a state with its past, so that another policy makes its own memory of that.
func (r *recorder) moment(trial *Trial, shown envs.State) envs.State {
	policy := r.actor.Policy
	if !Remembers(policy) {
		return shown
	}
	trial.past = trial.past.Then(envs.Present(shown))
	trial.past.known.Store(&recollection{policy, policy.Version(), trial.memory})
	return trial.past
}

func (r *recorder) recording() (_ *Recording, err error) {
	out := &Recording{Cache: map[string]*nn.Tensor{}, Ticks: slices.Concat(r.ticks...), Endings: r.endings}
	if len(out.Ticks) == 0 {
		return nil, fmt.Errorf("no episode was long enough to have any of the ticks %v", r.Ticks)
	}
	for k, site := range r.sites {
		size := lenOf(site)
		values := tensor.AllocDirty(len(out.Ticks) * size)
		nn.Parallel(len(out.Ticks), func(i int) {
			tick := &out.Ticks[i]
			copy(values[i*size:][:size], tick.activations[k][tick.example*size:])
		})
		if out.Cache[site.Name], err = batchOf(values, site); err != nil {
			return nil, err
		}
	}
	for i := range out.Ticks {
		out.Ticks[i].activations = nil
	}
	return out, nil
}
