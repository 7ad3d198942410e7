package ppo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"loupe/agents"
	"loupe/envs"
	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/stats"
)

// none stands for no frame.
const none = -1

// step is one action, and what came of it.
type step struct {
	// frame was acted on. next followed it, in the same episode even if the time
	// limit ended that, or is none if the game was over.
	frame, next int32
	action      uint8
	// last says that the episode ended, either way.
	last bool
}

func (s step) timedOut() bool { return s.last && s.next != none }

// experience is the steps that one set of weights took. Weights have no memory,
// so the network sees a frame once however often it recurs.
type experience struct {
	// steps holds each player's in turn, and events has a row for each.
	steps   []step
	events  []float32
	horizon int
	// states has one for each frame. The rest have a row for each that the network has seen.
	states           []envs.State
	logs             [][envs.Actions]float32 // of the actions' probabilities
	values, features []float32
	seen             map[frameKey]int32
}

type frameKey struct{ level, key uint64 }

// seat is a player's place in its episode: all that a resumed run needs of it.
type seat struct {
	Level    uint64
	Episodes uint64 // before this one
	Age      int    // steps in this level, over all its episodes
	Actions  []byte // of this episode
}

// record holds, for each event, what it has come to in an episode.
type record struct {
	totals, discounted []float32
	happened           []bool
}

// player is one copy of the environment.
type player struct {
	*seat
	number int
	game   envs.Game
	record
	worth   float64 // of an event now, to the episode's start
	frame   int32
	taken   int
	choices *rand.Rand
}

// Streams of chance, which with the seed and an index give a generator.
const (
	levelStream = iota
	gameStream
	actionStream
	shuffleStream
	pseudoStream
	scoreStream
)

func chance(seed uint64, stream int, i, j uint64) *rand.Rand {
	return seeded.Rand(seeded.Mix(seeded.Mix(seed, uint64(stream)), i), seeded.Mix(j, i))
}

// arena plays many copies of an environment.
type arena struct {
	environment envs.World
	rules       envs.Rules
	policy      *nn.Model // nil for uniformly random actions
	seed        uint64
	dwell       int
	discount    float64 // of the players' records
	merge       bool
	greedy      bool
	// once has a player leave when its episode ends. The experience then has gaps.
	once bool
	// site, if set, is kept as each frame's features.
	site string
	// ended is told of each episode that ends.
	ended   func(p *player, timedOut bool)
	players []*player
	experience
	// sizes are those of the levels so far, if size is set.
	size  *envs.Trait
	sizes *envs.Sizes
}

// open seats the players, and plays again the actions that each has taken.
func (a *arena) open(seats []seat) error {
	a.players, a.seen = make([]*player, len(seats)), map[frameKey]int32{}
	events := make([]float32, len(a.rules.Events))
	for i := range seats {
		p, actions := &player{seat: &seats[i], number: i}, seats[i].Actions
		if err := a.start(p); err != nil {
			return err
		}
		for _, action := range actions {
			if over, err := a.act(p, action, events); err != nil {
				return err
			} else if over || len(p.Actions) == a.rules.Limit {
				return errors.New("an episode went otherwise when it was played again, so the environment has changed or uses chance of its own")
			}
		}
		a.players[i] = p
	}
	return nil
}

func (a *arena) start(p *player) (err error) {
	if p.Age == 0 {
		p.Level = chance(a.seed, levelStream, uint64(p.number), p.Episodes).Uint64()
	}
	n := len(a.rules.Events)
	p.Actions, p.worth, p.record = nil, 1, record{make([]float32, n), make([]float32, n), make([]bool, n)}
	p.game, err = a.environment.Start(p.Level, chance(a.seed, gameStream, uint64(p.number), p.Episodes))
	if err != nil || a.size == nil {
		return err
	}
	size, err := a.size.Of(p.game)
	if number, ok := size.(float64); ok {
		*a.sizes = a.sizes.With(number)
	}
	return err
}

func (a *arena) act(p *player, action byte, events []float32) (over bool, err error) {
	clear(events)
	if over, err = p.game.Step(int(action), events); err != nil {
		return false, err
	}
	p.Actions = append(p.Actions, action)
	for k, amount := range events {
		if p.totals[k] += amount; !stats.Finite(float64(p.totals[k])) {
			return false, fmt.Errorf("the event %s came to %g: want finite numbers", a.rules.Events[k], p.totals[k])
		}
		p.discounted[k] += float32(p.worth) * amount
		p.happened[k] = p.happened[k] || amount != 0
	}
	p.worth *= a.discount
	return over, nil
}

// show gives the number of the frame that a player now sees.
func (a *arena) show(p *player) (int32, error) {
	frame := int32(len(a.states))
	if a.merge {
		hash, err := envs.KeyOf(p.game)
		if err != nil {
			return 0, err
		}
		key := frameKey{key: hash}
		if _, keyed := p.game.(envs.Keyed); keyed {
			key.level = p.Level
		}
		if known, ok := a.seen[key]; ok {
			return known, nil
		}
		a.seen[key] = frame
	}
	state, err := p.game.State()
	a.states = append(a.states, state)
	return frame, err
}

// collect replaces the experience with horizon steps of each player. They go on
// alone through frames that the network has seen, and wait together at new ones.
func (a *arena) collect(ctx context.Context, round uint64, horizon int) (err error) {
	n := (a.players[len(a.players)-1].number + 1) * horizon
	clear(a.seen)
	a.experience = experience{steps: resized(a.steps, n), events: resized(a.events, n*len(a.rules.Events)), horizon: horizon,
		states: a.states[:0], logs: a.logs[:0], values: a.values[:0], features: a.features[:0], seen: a.seen}
	for _, p := range a.players {
		p.taken, p.choices = 0, chance(a.seed, actionStream, uint64(p.number), round)
		if p.frame, err = a.show(p); err != nil {
			return err
		}
	}
	for len(a.logs) < len(a.states) {
		if err := a.look(ctx); err != nil {
			return err
		}
		for _, p := range a.players {
			for p.taken < horizon && int(p.frame) < len(a.logs) {
				if err := a.advance(p); err != nil {
					return err
				}
			}
		}
	}
	a.players = slices.DeleteFunc(a.players, func(p *player) bool { return p.game == nil })
	return ctx.Err()
}

func resized[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n)
	}
	return s[:n]
}

func (e *experience) eventsAt(at int) []float32 {
	n := len(e.events) / len(e.steps)
	return e.events[at*n:][:n]
}

func (a *arena) advance(p *player) error {
	at := p.number*a.horizon + p.taken
	s := &a.steps[at]
	*s = step{frame: p.frame, next: none, action: a.choose(&a.logs[p.frame], p.choices)}
	over, err := a.act(p, s.action, a.eventsAt(at))
	if err != nil {
		return err
	}
	if !over {
		if s.next, err = a.show(p); err != nil {
			return err
		}
	}
	p.frame, p.taken, p.Age = s.next, p.taken+1, p.Age+1
	if s.last = over || len(p.Actions) == a.rules.Limit; !s.last {
		return nil
	}
	a.ended(p, !over)
	if a.once {
		p.game, p.taken = nil, a.horizon
		return nil
	}
	p.Episodes++
	if p.Age >= a.dwell {
		p.Age = 0
	}
	if err := a.start(p); err != nil {
		return err
	}
	p.frame, err = a.show(p)
	return err
}

func (a *arena) choose(logs *[envs.Actions]float32, rng *rand.Rand) uint8 {
	if a.greedy {
		return uint8(slices.Index(logs[:], slices.Max(logs[:])))
	}
	var chances [envs.Actions]float64
	for action, log := range logs {
		chances[action] = math.Exp(float64(log))
	}
	return uint8(pick.Weighted(chances[:], rng.Float64()))
}

// look runs the network on the frames that it has not seen.
func (a *arena) look(ctx context.Context) error {
	states := a.states[len(a.logs):]
	if a.policy == nil {
		for range states {
			a.logs = append(a.logs, logSoftmax(make([]float32, envs.Actions)))
		}
		return ctx.Err()
	}
	in, err := agents.Input(a.policy, states)
	if err != nil {
		return err
	}
	var o nn.RunOptions
	if a.site != "" {
		o.Cache = []string{a.site}
	}
	return a.policy.Stream(ctx, in, o, func(_ int, r *nn.Result) error {
		for logits := r.Logits.Floats(); len(logits) > 0; logits = logits[envs.Actions:] {
			logs := logSoftmax(logits[:envs.Actions])
			if !stats.Finite(float64(stats.Dot(logs[:], logs[:]))) {
				return agents.ErrNoMove
			}
			a.logs = append(a.logs, logs)
		}
		a.values = append(a.values, r.Value.Floats()...)
		if a.site != "" {
			a.features = append(a.features, r.Cache[a.site].Floats()...)
		}
		return nil
	})
}

func logSoftmax(logits []float32) (logs [envs.Actions]float32) {
	total := nn.LogSumExp(logits)
	for action, logit := range logits {
		logs[action] = logit - total
	}
	return logs
}
