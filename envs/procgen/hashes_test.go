package procgen

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"loupe/envs/heist"
	"loupe/envs/maze"
)

var update = flag.Bool("update", false, "rewrite the hashes from the goldens")

const hashesFile = "testdata/hashes.jsonl"

// hashes stands for the goldens of one game, where those are absent.
type hashes struct {
	Game   string     `json:"game"`
	Mode   string     `json:"mode"`
	Region int        `json:"region"`
	Seeds  [][2]int64 `json:"seeds"` // ranges, with both ends
	// Levels is of the real game's grids, backgrounds and objects.
	Levels string `json:"levels"`
	// Play is of random play with loupe's sprites, as loupe gave it while it matched every golden.
	Play string `json:"play"`
}

func (h hashes) options(seed int64) Options {
	return Options{Game: h.Game, Mode: h.Mode, Region: h.Region, Seed: seed}
}

func storedHashes(t *testing.T) (all []hashes) {
	for line := range strings.Lines(string(must(os.ReadFile(hashesFile)))) {
		var h hashes
		if err := json.Unmarshal([]byte(line), &h); err != nil {
			t.Fatal(err)
		}
		all = append(all, h)
	}
	return all
}

func writeLevel(w io.Writer, o Options) {
	switch l := must(New(o)).(type) {
	case *maze.Level:
		fmt.Fprintln(w, l.Grid(), l.Background())
	case *heist.Level:
		fmt.Fprintln(w, l.Grid(), l.Background())
		fmt.Fprintln(w, l.Agent()[0], l.Agent()[1])
		for _, b := range l.Bodies() {
			fmt.Fprintln(w, b.Kind, b.At[0], b.At[1])
		}
	}
}

func hashOfPlay(t *testing.T, h hashes) string {
	sum, rng := sha256.New(), rand.New(rand.NewPCG(1, 2))
	b := must(NewBatch(BatchOptions{h.options(0), 4, 0, 7, false}))
	actions := make([]int, b.Len())
	for step := range 600 {
		for i := range actions {
			if step%3 == 0 {
				actions[i] = int(rng.Uint64() % 9)
			}
		}
		rewards, done, err := b.Step(actions)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintln(sum, rewards, done, b.Seed(step%b.Len()))
		sum.Write(b.Frame(step % b.Len()))
	}
	return fmt.Sprintf("%.12x", sum.Sum(nil))
}

func TestGamesMatchTheHashesOfTheGoldens(t *testing.T) {
	levels := 0
	for _, h := range storedHashes(t) {
		sum := sha256.New()
		for _, seeds := range h.Seeds {
			for seed := seeds[0]; seed <= seeds[1]; seed++ {
				writeLevel(sum, h.options(seed))
				levels++
			}
		}
		if got := fmt.Sprintf("%.12x", sum.Sum(nil)); got != h.Levels {
			t.Errorf("%+v: the levels hash to %s", h, got)
		}
		if got := hashOfPlay(t, h); got != h.Play {
			t.Errorf("%+v: play hashes to %s", h, got)
		}
	}
	if levels != 3101 {
		t.Errorf("%d levels were checked", levels)
	}
}

func TestHashesAreThoseOfTheGoldens(t *testing.T) {
	var all []hashes
	var texts [][]byte
	frames := goldens(t, "", "frames", 3101)
	for n, g := range goldens(t, "", "levels", 3101) {
		i := slices.IndexFunc(all, func(h hashes) bool {
			return h.options(0) == hashes{Game: g.Game, Mode: g.Mode, Region: g.Region}.options(0)
		})
		if i < 0 {
			i, all, texts = len(all), append(all, hashes{Game: g.Game, Mode: g.Mode, Region: g.Region}), append(texts, nil)
		}
		if last := len(all[i].Seeds) - 1; last >= 0 && all[i].Seeds[last][1] == g.Seed-1 {
			all[i].Seeds[last][1]++
		} else {
			all[i].Seeds = append(all[i].Seeds, [2]int64{g.Seed, g.Seed})
		}
		texts[i] = fmt.Appendln(texts[i], strings.Join(g.Grid, "\n"), frames[n].Background)
		if strings.HasPrefix(g.Game, "heist") {
			texts[i] = fmt.Appendln(texts[i], g.Objects[0].X, g.Objects[0].Y)
			for _, o := range g.Objects[1:] {
				texts[i] = fmt.Appendln(texts[i], o.Kind, o.X, o.Y)
			}
		}
	}
	var file []byte
	for i, h := range all {
		h.Levels, h.Play = fmt.Sprintf("%.12x", sha256.Sum256(texts[i])), hashOfPlay(t, h)
		file = append(append(file, must(json.Marshal(h))...), '\n')
	}
	if *update {
		if err := os.WriteFile(hashesFile, file, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if strings.ReplaceAll(string(must(os.ReadFile(hashesFile))), "\r", "") != string(file) {
		t.Errorf("%s is out of date: once every golden matches, run go test ./envs/procgen -run HashesAre -update", hashesFile)
	}
}
