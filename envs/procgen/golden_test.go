package procgen

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/internal/worldtest"
	"loupe/envs/maze"
)

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// episode is the record of one environment.
type episode struct {
	Actions    []int
	Rewards    []float32
	Done       []bool
	Positions  []heist.Point
	Prefixes   []string `json:"frame_prefixes"`
	FramesHash string   `json:"frames_sha256"`
	FirstSeed  int64    `json:"first_seed"`
	LevelSeeds []int64  `json:"level_seeds"`
}

// golden has the fields of all four kinds of record.
type golden struct {
	Game, Mode string
	Region     int
	Seed       int64
	Grid       []string
	Background int
	Sha256     string
	Options    map[string]any
	Objects    []struct {
		Kind string
		X, Y float32
	}
	episode
	NumLevels  int   `json:"num_levels"`
	StartLevel int64 `json:"start_level"`
	RandSeed   int64 `json:"rand_seed"`
	Sequential bool  `json:"use_sequential_levels"`
	Envs       []episode
}

func (g *golden) options(theme *maze.Theme) Options {
	keyPenalty, _ := g.Options["key_penalty"].(float64)
	stepPenalty, _ := g.Options["step_penalty"].(float64)
	return Options{
		Game: g.Game, Mode: g.Mode, Region: g.Region, Seed: g.Seed, Theme: theme,
		NoBackground: g.Options["use_backgrounds"] == false, KeyPenalty: int(keyPenalty), StepPenalty: int(stepPenalty),
	}
}

// goldens reads the records of the games with a prefix, of which there must be count.
func goldens(t *testing.T, prefix, name string, count int) []golden {
	t.Helper()
	f := must(os.Open(worldtest.Reference(t, "golden/"+name+".jsonl.gz")))
	defer f.Close()
	var all []golden
	for decoder := json.NewDecoder(must(gzip.NewReader(f))); decoder.More(); {
		var g golden
		if err := decoder.Decode(&g); err != nil {
			t.Fatal(err)
		}
		if strings.HasPrefix(g.Game, prefix) {
			all = append(all, g)
		}
	}
	if len(all) != count {
		t.Fatalf("%s has %d such records, want %d", name, len(all), count)
	}
	return all
}

func TestGoldenLevels(t *testing.T) {
	for _, g := range goldens(t, "maze", "levels", 2201) {
		l, want := must(maze.Procgen(g.options(nil).Maze())), strings.Join(g.Grid, "\n")
		if l.Grid() != want {
			t.Fatalf("%+v: got\n%s\nwant\n%s", g.options(nil), l.Grid(), want)
		}
		// A bare grid lacks the background, and cannot say that a star outranks a gem.
		parsed := must(maze.Parse(want, nil))
		if err := parsed.SetBackground(l.Background()); err != nil {
			t.Fatal(err)
		}
		if g.Game == "maze_yellowstar_redgem" {
			parsed.SetGoal(maze.Star)
		}
		if *parsed != *l {
			t.Fatalf("%+v: its grid parses as\n%s", g.options(nil), parsed.Text())
		}
	}
}

func TestGoldenFrames(t *testing.T) {
	theme := procgenSprites(t)
	for _, g := range goldens(t, "", "frames", 3101) {
		l := must(New(g.options(theme))).(interface {
			envs.State
			Background() int
		})
		if l.Background() != g.Background || hashOf(worldtest.Frame(l)) != g.Sha256 {
			t.Fatalf("%+v: wrong frame, on background %d (want %d)", g.options(nil), l.Background(), g.Background)
		}
	}
}

func TestGoldenHeistLevels(t *testing.T) {
	for _, g := range goldens(t, "heist", "levels", 900) {
		h, want := must(heist.New(g.options(nil).Heist())), strings.Join(g.Grid, "\n")
		if h.Grid() != want || len(h.Bodies()) != len(g.Objects)-1 || h.Agent() != (heist.Point{g.Objects[0].X, g.Objects[0].Y}) {
			t.Fatalf("%+v: got\n%s\nwant\n%s", g.options(nil), h.Grid(), want)
		}
		for i, b := range h.Bodies() {
			if o := g.Objects[i+1]; b.Kind.String() != o.Kind || b.At != (heist.Point{o.X, o.Y}) {
				t.Fatalf("%+v: body %d is %v, want %v", g.options(nil), i, b, o)
			}
		}
	}
}

// stepAny also gives the position as the records have it.
func stepAny(s envs.State, action int) (reward float32, done bool, at heist.Point, err error) {
	if h, ok := s.(*heist.Level); ok {
		reward, done, err = h.Step(action)
		return reward, done, h.Agent(), err
	}
	l := s.(*maze.Level)
	reward, done, err = l.Step(action)
	return reward, done, heist.Point{float32(l.Mouse().X), float32(l.Mouse().Y)}, err
}

func TestGoldenTrajectories(t *testing.T) {
	theme := procgenSprites(t)
	for _, g := range goldens(t, "", "trajectories", 263) {
		l, all := must(New(g.options(theme))), sha256.New()
		for i, action := range g.Actions {
			reward, done, at, err := stepAny(l, action)
			frame := worldtest.Frame(l)
			if err != nil || reward != g.Rewards[i] || done != g.Done[i] || at != g.Positions[i] {
				t.Fatalf("%+v step %d: got %v, %v, %v at %v; want %v, %v at %v", g.options(nil), i, reward, done, err, at, g.Rewards[i], g.Done[i], g.Positions[i])
			}
			if hashOf(frame)[:8] != g.Prefixes[i] {
				t.Fatalf("%+v step %d: wrong frame", g.options(nil), i)
			}
			all.Write(frame)
		}
		if hex.EncodeToString(all.Sum(nil)) != g.FramesHash {
			t.Fatalf("%+v: wrong frames", g.options(nil))
		}
	}
}

func TestGoldenSequences(t *testing.T) {
	theme := procgenSprites(t)
	for n, g := range goldens(t, "", "sequences", 8) {
		g.Seed = g.StartLevel
		b := must(NewBatch(BatchOptions{g.options(theme), len(g.Envs), g.NumLevels, g.RandSeed, g.Sequential}))
		actions, frames := make([]int, b.Len()), make([][]byte, b.Len())
		for i, e := range g.Envs {
			if b.Seed(i) != e.FirstSeed {
				t.Fatalf("batch %d, environment %d: first seed %d, want %d", n, i, b.Seed(i), e.FirstSeed)
			}
		}
		for step := range g.Envs[0].Actions {
			for i, e := range g.Envs {
				actions[i] = e.Actions[step]
			}
			rewards, done, err := b.Step(actions)
			if err != nil {
				t.Fatal(err)
			}
			for i, e := range g.Envs {
				if rewards[i] != e.Rewards[step] || done[i] != e.Done[step] || b.Seed(i) != e.LevelSeeds[step] {
					t.Fatalf("batch %d, environment %d, step %d: got %v, %v on seed %d", n, i, step, rewards[i], done[i], b.Seed(i))
				}
				frames[i] = append(frames[i], b.Frame(i)...)
			}
		}
		for i, e := range g.Envs {
			if hashOf(frames[i]) != e.FramesHash {
				t.Fatalf("batch %d, environment %d: wrong frames", n, i)
			}
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func procgenSprites(tb testing.TB) *maze.Theme {
	tb.Helper()
	return must(maze.ProcgenTheme(worldtest.Reference(tb, "assets")))
}
