package maze

import (
	"cmp"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/envs/internal/grid"
)

// MaxLevels is the most that [Many] makes in one call, about 400 MB, or 1 GB in the drives mode.
const MaxLevels = 2_000_000

// Options describes a family of mazes. The zero value is a hard maze of
// any size with the cheese anywhere.
type Options struct {
	Mode string // "hard" (the default; world 25), "easy" (world 15) or "drives"
	// Size fixes the maze's side, which is odd. Otherwise the side is uniform
	// over the odd numbers from MinSize (default 3) to MaxSize (the world's).
	Size, MinSize, MaxSize int
	// Objects go on distinct open squares, never the mouse's. The first is the
	// goal. The default is the cheese alone.
	Objects []Object
	// Region, unless 0, keeps the first object in the maze's top-right
	// Region x Region squares.
	Region int
	// RandomMouse puts the mouse on a uniformly random free square, facing
	// either way. The start is then a square like any other.
	RandomMouse bool
	Theme       *Theme // nil for loupe's own
	// Furniture is for the drives mode, where nil means [DefaultFurniture].
	Furniture *Furniture
}

// New gives maze number index of the family, for a seed. Its walls and
// background depend only on seed, index and the range of sizes, and adding an
// object to the end of the list does not move the earlier ones.
func New(o Options, seed, index uint64) (*Level, error) {
	if err := o.resolve(); err != nil {
		return nil, err
	}
	l := o.level(seed, index)
	return &l, nil
}

// Many gives mazes 0 to n-1 of the family, as [New] makes them.
func Many(o Options, n int, seed uint64) ([]*Level, error) {
	if n < 1 || n > MaxLevels {
		return nil, fmt.Errorf("cannot make %d mazes: want 1 to %d", n, MaxLevels)
	}
	if err := o.resolve(); err != nil {
		return nil, err
	}
	store, levels := make([]Level, n), make([]*Level, n)
	for i := range store {
		store[i] = o.level(seed, uint64(i))
		levels[i] = &store[i]
	}
	return levels, nil
}

var cheeseAlone = []Object{Cheese}

// resolve checks the options and fills in their defaults.
func (o *Options) resolve() error {
	o.Mode = cmp.Or(o.Mode, "hard")
	if o.Mode != "hard" && o.Mode != "easy" && o.Mode != DrivesMode {
		return fmt.Errorf("mazes have no mode %q: want easy, hard or drives", o.Mode)
	}
	if err := o.resolveFurniture(); err != nil {
		return err
	}
	if o.Region < 0 {
		return fmt.Errorf("region is %d: want 0 for anywhere, or the side of the top-right region", o.Region)
	}
	if len(o.Objects) == 0 {
		o.Objects = cheeseAlone
	}
	for i, obj := range o.Objects {
		if err := o.Theme.check(obj); err != nil {
			return err
		}
		if obj == Mouse {
			return fmt.Errorf("objects include the %v, which every maze has already: leave it out", obj)
		}
		if slices.Contains(o.Objects[:i], obj) {
			return fmt.Errorf("objects include the %v twice: a maze holds one of each", obj)
		}
	}
	return o.resolveSizes()
}

func (o *Options) resolveFurniture() error {
	switch driven := o.Mode == DrivesMode; {
	case !driven && o.Furniture != nil:
		return fmt.Errorf("only the %s mode has loops, hazards, gems, cues and levers, but the mode is %s", DrivesMode, o.Mode)
	case !driven:
		return nil
	case slices.Contains(o.Objects, Gem):
		return errGemObject
	case o.Furniture == nil:
		o.Furniture = new(DefaultFurniture())
	}
	return o.Furniture.check()
}

func (o *Options) resolveSizes() error {
	world := (worldOf(o.Mode) - 1) | 1
	if o.Size != 0 && (o.MinSize != 0 || o.MaxSize != 0) {
		return fmt.Errorf("got both size %d and a range of sizes: give one or the other", o.Size)
	}
	o.MinSize, o.MaxSize = cmp.Or(o.Size, o.MinSize, 3), cmp.Or(o.Size, o.MaxSize, world)
	for _, size := range [...]int{o.MinSize, o.MaxSize} {
		if size < 3 || size > world || size%2 == 0 {
			return fmt.Errorf("no maze has size %d: want an odd number from 3 to %d in %s mode", size, world, o.Mode)
		}
	}
	if o.MinSize > o.MaxSize {
		return fmt.Errorf("the least size, %d, is above the greatest, %d", o.MinSize, o.MaxSize)
	}
	return nil
}

// level needs resolved options.
func (o *Options) level(seed, index uint64) Level {
	rng := newStream(seed, index)
	background := rng.below(envs.Backgrounds)
	size := o.MinSize + 2*rng.below((o.MaxSize-o.MinSize)/2+1)
	l := solidLevel(worldOf(o.Mode), size, background, o.Theme)

	var draws [grid.MaxPassages]uint32
	for i := 0; i < grid.PassageCount(size); i += 2 {
		word := rng.Uint64()
		draws[i], draws[i+1] = uint32(word), uint32(word>>32)
	}
	l.floor.Carve(l.Start(), size, draws[:], make([]grid.Spot, 0, grid.MaxFloor))
	if l.driven() {
		rng.openLoops(&l, o.Furniture.Loops)
	}

	if !o.RandomMouse {
		l.begin(grid.SpotOf(l.Start()), false)
	}
	l.goal = o.Objects[0]
	l.at[l.goal] = rng.vacantSpot(&l, min(cmp.Or(o.Region, size), size))
	for _, obj := range o.Objects[1:] {
		l.at[obj] = rng.vacantSpot(&l, size)
	}
	if o.RandomMouse {
		l.begin(rng.vacantSpot(&l, size), rng.below(2) == 1)
	}
	if l.driven() {
		rng.furnish(&l, *o.Furniture)
	}
	return l
}

// stream is the generator of one maze.
type stream struct{ rand.PCG }

// newStream gives each pair its own state, unrelated to its neighbours'.
func newStream(seed, index uint64) stream {
	var s stream
	high := splitMix(seed)
	low := splitMix(high ^ index)
	s.Seed(splitMix(high+low), low)
	return s
}

// splitMix is the bijective hash of SplitMix64.
func splitMix(z uint64) uint64 {
	z += 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

func (s *stream) below(n int) int {
	high, _ := bits.Mul64(s.Uint64(), uint64(n))
	return int(high)
}

// vacantSpot draws uniformly from the vacant floor in the maze's top-right
// region x region squares. There always is some: the corner is open and the
// first object finds it vacant, and the smallest maze has a square for
// every object.
func (s *stream) vacantSpot(l *Level, region int) grid.Spot {
	corner := l.Corner()
	for {
		sq := envs.Square{X: corner.X - s.below(region), Y: corner.Y - s.below(region)}
		if l.Open(sq) && l.vacant(grid.SpotOf(sq)) {
			return grid.SpotOf(sq)
		}
	}
}
