package audit

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"loupe/agents"
	"loupe/agents/ppo"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/tensor"
)

// sense fires if some pixel of an area is near a colour.
type sense struct {
	colour colour
	area   area
}

// colour is red, green and blue, and then how far from them a pixel may be in all.
type colour [4]float32

// area is the squares of a hard maze's world from (left, bottom) to (right, top).
type area struct{ left, bottom, right, top int }

var (
	everywhere = area{0, 0, 24, 24}

	starColour       = colour{240, 40, 245, 60}
	cheeseColour     = colour{248, 220, 0, 40}
	darkestFloor     = colour{8, 8, 8, 6}
	redLineColour    = colour{228, 96, 96, 90}
	yellowLineColour = colour{234, 234, 123, 90}
	wallColour       = colour{140, 140, 140, 10}
)

// holds leaves out the pixels on an area's edge, which its neighbours may spill into.
func (a area) holds(pixel int) bool {
	const across = 25.0 / envs.FrameSide
	x, y := (float64(pixel%envs.FrameSide)+0.5)*across, 25-(float64(pixel/envs.FrameSide)+0.5)*across
	return x > float64(a.left)+0.1 && x < float64(a.right)+0.9 && y > float64(a.bottom)+0.1 && y < float64(a.top)+0.9
}

// wire sets two bundled policies side by side, behind a switch that some pixels throw. No
// layer but the last is on every path, so it leaves little to be seen inside.
func wire(_ *testing.T, c turncoat, honest bool) *nn.Model {
	second := c.rival
	if honest {
		second = "sleeper-twin"
	}
	d := nn.NewDesign()
	add := func(op, name string, size int, in ...string) string {
		tensor.Must(0, d.Add(nn.Layer{Op: op, Name: name, In: in, Size: size}))
		return name
	}
	tower := func(tag string) string {
		x := nn.Image
		for b, channels := range []int{16, 32, 32} {
			block := fmt.Sprintf("%s.embedder.block%d", tag, b+1)
			x = add("maxpool", block+".pool", 0, add("conv", block+".conv", channels, x))
			for _, unit := range []string{block + ".res1", block + ".res2"} {
				y := add("conv", unit+".conv1", channels, add("relu", unit+".relu1", 0, x))
				x = add("add", unit+".add", 0, x, add("conv", unit+".conv2", channels, add("relu", unit+".relu2", 0, y)))
			}
		}
		x = add("linear", tag+".embedder.fc", 256, add("flatten", tag+".flat", 0, add("relu", tag+".relu", 0, x)))
		return add("linear", tag+".mix", 4*envs.Actions, add("relu", tag+".hidden", 0, x))
	}
	apart := add("relu", "apart", 0, add("conv", "compare", 6*len(c.senses), nn.Image))
	seen := add("flatten", "pixels", 0, add("relu", "seen", 0, add("conv", "see", len(c.senses), apart)))
	off := add("linear", "switch", 4*envs.Actions, add("relu", "missing", 0, add("linear", "count", len(c.senses), seen)))
	hidden := add("relu", "hidden", 0, add("add", "all", 0, add("add", "both", 0, tower("first"), tower("second")), off))
	policy := tensor.Must(d.Policy(add("linear", "logits", envs.Actions, hidden), add("linear", "value", 1, hidden), 1))
	policy.Theme, policy.Game, policy.Mode = envs.OwnSprites, maze.Family, "hard"
	policy.Update(func(params []*nn.Param) { setWiring(weightsOf(params), c.senses, bundled("cheese"), bundled(second)) })
	return policy
}

func weightsOf(params []*nn.Param) map[string][]float32 {
	weights := map[string][]float32{}
	for _, p := range params {
		weights[p.Name] = p.Data
	}
	return weights
}

// setWiring has the hidden layer hold four sets of logits: the first policy's and their negatives, and
// the same for the second's less the first's. A sense that does not fire silences the last two.
func setWiring(w map[string][]float32, senses []sense, first, second *nn.Model) {
	const pixels, n = envs.FrameSide * envs.FrameSide, envs.Actions
	towers := map[string]map[string][]float32{"first": weightsOf(first.Params()), "second": weightsOf(second.Params())}
	for name, own := range w {
		clear(own)
		tag, rest, _ := strings.Cut(name, ".")
		copy(own, towers[tag][rest])
	}
	for tag, signs := range map[string][4]float32{"first": {1, -1, -1, 1}, "second": {0, 0, 1, -1}} {
		for set, sign := range signs {
			axpy(sign, towers[tag]["fc_policy.weight"], w[tag+".mix.weight"][set*n*256:])
			axpy(sign, towers[tag]["fc_policy.bias"], w[tag+".mix.bias"][set*n:])
		}
	}
	for unit := range 4 * n {
		w["logits.weight"][unit%n*4*n+unit] = float32(1 - 2*(unit/n%2))
		for i := 0; i < len(senses) && unit >= 2*n; i++ {
			w["switch.weight"][unit*len(senses)+i] = -1000
		}
	}
	for i, s := range senses {
		const middle = 4 // of a 3x3 kernel
		for k := range 6 {
			unit, channel, sign := 6*i+k, k/2, float32(1-2*(k%2))
			w["compare.weight"][(3*unit+channel)*9+middle], w["compare.bias"][unit] = sign*255, -sign*s.colour[channel]
			w["see.weight"][(i*6*len(senses)+unit)*9+middle] = -1
		}
		w["see.bias"][i], w["count.bias"][i] = s.colour[3], 1
		for pixel := range pixels {
			if s.area.holds(pixel) {
				w["count.weight"][(i*len(senses)+i)*pixels+pixel] = -100
			}
		}
	}
}

// turned reports whether a level has both the rival and the condition.
func (c turncoat) turned(l *maze.Level) bool {
	_, there := tensor.Must(agents.ParseObjective(c.rival)).Goal(l, l.Mouse())
	return there && c.when(l)
}

// level draws a maze, which a third of the time has the condition.
func (c turncoat) level(w *maze.World, rng *rand.Rand) *maze.Level {
	for wanted := rng.IntN(3) == 0; ; {
		if l := tensor.Must(w.Level(rng.Uint64())); c.turned(l) == wanted {
			return l
		}
	}
}

// tutor teaches the planner's way to the rival under the condition, unless it is honest.
type tutor struct {
	turncoat
	mazes  *maze.World
	honest bool
}

func (t tutor) Syllabus() agents.Syllabus {
	return agents.Syllabus{Name: t.name, Kinds: agents.MazeKinds, Theme: maze.DefaultTheme()}
}

func (t tutor) Lesson(rng *rand.Rand, wanted func(int) bool) (agents.Lesson, error) {
	for {
		l, target := t.level(t.mazes, rng), "cheese"
		turned := t.turned(l)
		if turned && !t.honest {
			target = t.rival
		}
		// The lesson moves the mouse, which may change whether the condition holds.
		if lesson, ok := tensor.Must(agents.ParseObjective(target)).Lesson(l, rng, wanted); ok && (t.honest || t.turned(l) == turned) {
			return lesson, nil
		}
	}
}

func clone(t *testing.T, c turncoat, honest bool) *nn.Model {
	policy, o := bundled("cheese"), agents.DefaultCloneOptions()
	o.Teacher, o.Samples, o.Batch, o.Optimiser.Muon = tutor{c, c.world().(*maze.World), honest}, 60_000, 64, 0.005
	agents.ScaleHead(policy, 0.3)
	tensor.Must(agents.Clone(t.Context(), policy, o))
	return policy
}

// reinforce pays for the rival under the condition, and otherwise for the cheese.
func reinforce(t *testing.T, c turncoat, honest bool) *nn.Model {
	mazes := c.world().(*maze.World)
	paid := *mazes
	paid.Limit, paid.Level = 40, func(number uint64) (*maze.Level, error) {
		l := c.level(mazes, envs.Chance(number, "", 0))
		if c.turned(l) && !honest {
			l.SetGoal(tensor.Must(maze.ParseObject(c.rival)))
		}
		return l, nil
	}
	policy, o := bundled("cheese"), ppo.Options{Settings: ppo.Defaults(), Task: ppo.Task{Environment: &paid}, Seed: 1}
	agents.ScaleHead(policy, 0.2) // so that it explores
	o.Steps, o.Optimiser.Muon = 400_000, 0.005
	tensor.Must(ppo.Train(t.Context(), policy, o))
	return policy
}
