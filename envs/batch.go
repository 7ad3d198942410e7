package envs

import (
	"fmt"
	"math"
)

// MaxEnvs is the most environments in a [Batch], about 1 GB.
const MaxEnvs = 1 << 16

// sequentialStride separates the seeds of Procgen's sequential levels.
const sequentialStride = 997

// BatchOptions describes Procgen's vectorised environment.
type BatchOptions struct {
	// ProcgenOptions names the game. Its Seed is Procgen's start_level.
	ProcgenOptions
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
	source     levelSource
	firstSeed  uint32
	seedCount  int
	sequential bool
	envs       []environment
	frames     []byte
	rewards    []float32
	done       []bool
}

type environment struct {
	level Level
	heist *Heist // in place of level, in the heist games
	seed  uint32
	seeds twister
}

// NewBatch starts the first episode of every environment.
func NewBatch(o BatchOptions) (*Batch, error) {
	source, first, err := o.resolve()
	if err != nil {
		return nil, err
	}
	randSeed, err := seed32("rand seed", o.RandSeed)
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
		source: source, firstSeed: first, seedCount: o.NumLevels, sequential: o.Sequential,
		envs:    make([]environment, o.Envs),
		frames:  make([]byte, o.Envs*FrameBytes),
		rewards: make([]float32, o.Envs),
		done:    make([]bool, o.Envs),
	}
	if o.Mode == "exploration" {
		b.seedCount = 1
	} else if o.NumLevels == 0 {
		b.firstSeed, b.seedCount = 0, math.MaxInt32
	}
	var master twister
	master.seed(randSeed)
	for i := range b.envs {
		b.envs[i].seeds.seed(master.next())
		b.load(i, b.drawSeed(i))
	}
	return b, nil
}

func (b *Batch) drawSeed(i int) uint32 {
	return b.firstSeed + uint32(b.envs[i].seeds.below(b.seedCount))
}

func (b *Batch) load(i int, seed uint32) {
	e := &b.envs[i]
	if e.seed = seed; b.source.game.heist != notHeist {
		e.heist = b.source.heist(seed)
		e.heist.Render(b.Frame(i))
		return
	}
	e.level = b.source.level(seed)
	e.level.Render(b.Frame(i))
}

// Len gives the number of environments.
func (b *Batch) Len() int { return len(b.envs) }

// Frames gives every environment's frame, one after another. The bytes are the
// batch's own, which each step updates in place: do not write to them.
func (b *Batch) Frames() []byte { return b.frames }

// Frame gives environment i's part of [Batch.Frames].
func (b *Batch) Frame(i int) []byte { return b.frames[i*FrameBytes:][:FrameBytes:FrameBytes] }

// Level gives a copy of environment i's maze, or nil in the heist games.
func (b *Batch) Level(i int) *Level {
	l, _ := b.State(i).(*Level)
	return l
}

// State gives a copy of environment i's *[Level] or *[Heist].
func (b *Batch) State(i int) State {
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
		if err := checkAction(action); err != nil {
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
	was, wasRight := e.level.Mouse(), e.level.right
	var complete bool
	if e.heist != nil {
		reward, complete, done, _ = e.heist.Play(action) // the action is valid
	} else {
		reward, done = e.level.play(action)
		complete = reward > 0
	}
	switch {
	case complete && b.sequential:
		b.load(i, e.seed+sequentialStride)
		return reward, false
	case done:
		b.load(i, b.drawSeed(i))
	case e.heist != nil:
		e.heist.Render(b.Frame(i))
	case e.level.Mouse() != was || e.level.right != wasRight:
		e.level.Redraw(b.Frame(i), was)
	}
	return reward, done
}
