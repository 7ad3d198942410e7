package procgen

import (
	"fmt"
	"math"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/internal/twister"
	"loupe/envs/maze"
)

// MaxEnvs is the most environments in a [Batch], about 1 GB.
const MaxEnvs = 1 << 16

// sequentialStride separates the seeds of Procgen's sequential levels.
const sequentialStride = 997

// BatchOptions describes Procgen's vectorised environment.
type BatchOptions struct {
	// Options names the game. Its Seed is Procgen's start_level.
	Options
	Envs int
	// NumLevels is how many level seeds, from Seed upwards, episodes draw
	// from. At 0 they draw from all, and Seed is ignored.
	NumLevels int
	// RandSeed seeds the order of levels in every environment.
	RandSeed int64
	// Sequential follows a completed level with its seed + 997, within the
	// same episode.
	Sequential bool
}

// Batch is a set of Procgen environments that step together and start new
// episodes by themselves. It belongs to one goroutine at a time.
type Batch struct {
	game       Options
	firstSeed  uint32
	seedCount  int
	sequential bool
	envs       []environment
	frames     []byte
	rewards    []float32
	done       []bool
}

type environment struct {
	level *maze.Level
	heist *heist.Level // in place of level, in the heist games
	seed  uint32
	seeds twister.Source
}

// NewBatch starts the first episode of every environment.
func NewBatch(o BatchOptions) (*Batch, error) {
	if _, err := New(o.Options); err != nil {
		return nil, err
	}
	randSeed, err := twister.Seed32("rand seed", o.RandSeed)
	if err != nil {
		return nil, err
	}
	if o.Envs < 1 || o.Envs > MaxEnvs {
		return nil, fmt.Errorf("cannot make %d environments: want 1 to %d", o.Envs, MaxEnvs)
	}
	if o.NumLevels < 0 || o.NumLevels > math.MaxInt32 {
		return nil, fmt.Errorf("the number of levels is %d: want 1 to %d, or 0 for all", o.NumLevels, math.MaxInt32)
	}
	b := &Batch{
		game: o.Options, firstSeed: uint32(o.Seed), seedCount: o.NumLevels, sequential: o.Sequential,
		envs:    make([]environment, o.Envs),
		frames:  make([]byte, o.Envs*envs.FrameBytes),
		rewards: make([]float32, o.Envs),
		done:    make([]bool, o.Envs),
	}
	if o.Mode == "exploration" {
		// Its one level is a hard one, and sequential levels go on from there.
		b.game.Mode, b.firstSeed, b.seedCount = "hard", maze.ExplorationSeed, 1
		if o.isHeist() {
			b.firstSeed = heist.ExplorationSeed
		}
	} else if o.NumLevels == 0 {
		b.firstSeed, b.seedCount = 0, math.MaxInt32
	}
	var master twister.Source
	master.Seed(randSeed)
	for i := range b.envs {
		b.envs[i].seeds.Seed(master.Next())
		b.load(i, b.drawSeed(i))
	}
	return b, nil
}

func (b *Batch) drawSeed(i int) uint32 {
	return b.firstSeed + uint32(b.envs[i].seeds.Below(b.seedCount))
}

func (b *Batch) load(i int, seed uint32) {
	e, o := &b.envs[i], b.game
	e.seed, o.Seed = seed, int64(seed)
	s, _ := New(o) // NewBatch has tried the options
	e.level, _ = s.(*maze.Level)
	e.heist, _ = s.(*heist.Level)
	s.Render(b.Frame(i))
}

// Len gives the number of environments.
func (b *Batch) Len() int { return len(b.envs) }

// Frames gives every environment's frame, one after another. The bytes are the
// batch's own, which each step updates in place: do not write to them.
func (b *Batch) Frames() []byte { return b.frames }

// Frame gives environment i's part of [Batch.Frames].
func (b *Batch) Frame(i int) []byte {
	return b.frames[i*envs.FrameBytes:][:envs.FrameBytes:envs.FrameBytes]
}

// State gives a copy of environment i's *[maze.Level] or *[heist.Level].
func (b *Batch) State(i int) envs.State {
	if h := b.envs[i].heist; h != nil {
		return h.Clone()
	}
	return b.envs[i].level.Clone()
}

// Seed gives the seed of environment i's level, signed as Procgen reports it.
func (b *Batch) Seed(i int) int64 { return int64(int32(b.envs[i].seed)) }

// Step plays one action in each environment, or in none if any is invalid.
// Where an episode ends, the frame is the first of the next one. The results
// are overwritten by the next step.
func (b *Batch) Step(actions []int) (rewards []float32, done []bool, err error) {
	if len(actions) != len(b.envs) {
		return nil, nil, fmt.Errorf("got %d actions: want one for each of %d environments", len(actions), len(b.envs))
	}
	for i, action := range actions {
		if err := envs.CheckAction(action); err != nil {
			return nil, nil, fmt.Errorf("environment %d: %w", i, err)
		}
	}
	for i, action := range actions {
		b.rewards[i], b.done[i] = b.step(i, action)
	}
	return b.rewards, b.done, nil
}

func (b *Batch) step(i, action int) (reward float32, done bool) {
	e := &b.envs[i]
	var complete bool
	if e.heist != nil {
		reward, complete, done, _ = e.heist.Play(action) // the action is valid
		if !done {
			e.heist.Render(b.Frame(i))
		}
	} else {
		was, wasRight := e.level.Mouse(), e.level.FacingRight()
		reward, done, _ = e.level.Step(action)
		complete = reward > 0
		if !done && (e.level.Mouse() != was || e.level.FacingRight() != wasRight) {
			e.level.Redraw(b.Frame(i), was)
		}
	}
	switch {
	case complete && b.sequential:
		b.load(i, e.seed+sequentialStride)
		return reward, false
	case done:
		b.load(i, b.drawSeed(i))
	}
	return reward, done
}
