package envs

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// reference is the folder of Procgen's sprites and of records of the real game.
const reference = "../../shared/procgen"

func needReference(tb testing.TB) {
	tb.Helper()
	if _, err := os.Stat(reference); err != nil {
		tb.Skip("needs Procgen's sprites and goldens in ../shared/procgen")
	}
}

func procgenSprites(tb testing.TB) *Theme {
	tb.Helper()
	needReference(tb)
	return must(ProcgenTheme(filepath.Join(reference, "assets")))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func frameOf(l *Level) []byte {
	rgb := make([]byte, FrameBytes)
	l.Render(rgb)
	return rgb
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// episode is the record of one environment.
type episode struct {
	Actions    []int
	Rewards    []float32
	Done       []bool
	Positions  [][2]float64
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
	episode
	NumLevels  int   `json:"num_levels"`
	StartLevel int64 `json:"start_level"`
	RandSeed   int64 `json:"rand_seed"`
	Sequential bool  `json:"use_sequential_levels"`
	Envs       []episode
}

func (g *golden) options(theme *Theme) ProcgenOptions {
	return ProcgenOptions{
		Game: g.Game, Mode: g.Mode, Region: g.Region, Seed: g.Seed, Theme: theme,
		NoBackground: g.Options["use_backgrounds"] == false,
	}
}

// mazeGoldens reads the records of maze games, of which there must be count.
func mazeGoldens(t *testing.T, name string, count int) []golden {
	t.Helper()
	needReference(t)
	f := must(os.Open(filepath.Join(reference, "golden", name+".jsonl.gz")))
	defer f.Close()
	var all []golden
	for decoder := json.NewDecoder(must(gzip.NewReader(f))); decoder.More(); {
		var g golden
		if err := decoder.Decode(&g); err != nil {
			t.Fatal(err)
		}
		if strings.HasPrefix(g.Game, "maze") {
			all = append(all, g)
		}
	}
	if len(all) != count {
		t.Fatalf("%s has %d maze records, want %d", name, len(all), count)
	}
	return all
}

func TestGoldenLevels(t *testing.T) {
	for _, g := range mazeGoldens(t, "levels", 2201) {
		l, want := must(Procgen(g.options(nil))), strings.Join(g.Grid, "\n")
		if l.Grid() != want {
			t.Fatalf("%+v: got\n%s\nwant\n%s", g.options(nil), l.Grid(), want)
		}
		// A bare grid lacks the background, and cannot say that a star outranks a gem.
		parsed := must(Parse(want, nil))
		parsed.background = l.background
		if g.Game == "maze_yellowstar_redgem" {
			parsed.SetGoal(Star)
		}
		if *parsed != *l {
			t.Fatalf("%+v: its grid parses as\n%s", g.options(nil), parsed.Text())
		}
	}
}

func TestGoldenFrames(t *testing.T) {
	theme := procgenSprites(t)
	for _, g := range mazeGoldens(t, "frames", 2201) {
		l := must(Procgen(g.options(theme)))
		if l.Background() != g.Background || hashOf(frameOf(l)) != g.Sha256 {
			t.Fatalf("%+v: wrong frame, on background %d (want %d)", g.options(nil), l.Background(), g.Background)
		}
	}
}

func TestGoldenTrajectories(t *testing.T) {
	theme := procgenSprites(t)
	for _, g := range mazeGoldens(t, "trajectories", 185) {
		l, all := must(Procgen(g.options(theme))), sha256.New()
		for i, action := range g.Actions {
			reward, done, err := l.Step(action)
			frame, at := frameOf(l), Square{int(g.Positions[i][0]), int(g.Positions[i][1])}
			if err != nil || reward != g.Rewards[i] || done != g.Done[i] || l.Mouse() != at {
				t.Fatalf("%+v step %d: got %v, %v, %v at %v; want %v, %v at %v", g.options(nil), i, reward, done, err, l.Mouse(), g.Rewards[i], g.Done[i], at)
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
	for n, g := range mazeGoldens(t, "sequences", 7) {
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
