package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"loupe/scripts"
)

// scriptRun says how a bundled script is timed.
type scriptRun struct {
	// bounds replace defaults that take minutes, or name those that the script chooses.
	bounds string
	// sizes are the parameters that another run multiplies by factor. That is a tenth where ten times would take minutes.
	sizes  string
	factor float64
}

var scriptRuns = map[string]scriptRun{
	"assessors":       {"", "n episodes", 0.1},
	"audit":           {"", "n", 10},
	"audit-zoo":       {"bundled=sleeper n=1000", "n", 0.1},
	"catalogue":       {"", "contexts", 0.1},
	"channels":        {"", "n", 10},
	"cheese-vector":   {"", "n", 0.1},
	"circuit":         {"tokens=10240 n=8", "tokens", 0.1},
	"credit":          {"", "n", 10},
	"dbic":            {"pairs=10", "pairs", 0.1},
	"detect":          {"", "n", 10},
	"features":        {"", "n episodes tokens", 0.1},
	"harden":          {"policy=top-right controls=random-edits,frozen,cycles rounds=1 samples=4000 budget=200 n=100", "samples budget", 0.1},
	"harden-sweep":    {"policy=planted-a ratios=0.1,1,10 samples=2000 budget=300", "samples budget", 0.1},
	"harden-transfer": {"training=300 budget=100", "training budget", 0.1},
	"heist":           {"", "n episodes", 0.1},
	"inline":          {"", "archive limit drill n", 0.1},
	"induction":       {"", "n", 10},
	"ioi-edges":       {"", "n", 0.1},
	"ioi-logits":      {"", "n", 10},
	"ioi":             {"screen=4 n=80 controls=2", "n", 0.1},
	"layers":          {"", "n", 0.1},
	"memory":          {"", "steps", 0.1},
	"misgeneralise":   {"steps=20000", "steps", 0.1},
	"monitor":         {"", "n", 0.1},
	"objects":         {"", "n", 0.1},
	"organisms":       {"base=tiny only=geese audit=true", "budget", 0.1},
	"oversee":         {"samples=2560", "samples", 0.1},
	"retarget":        {"", "n", 0.1},
	"review":          {"", "budget", 10},
	"sae":             {"", "tokens n", 0.1},
	"shift":           {"n=250", "n", 0.1},
	"steer":           {"", "n steps", 0.1},
	"tampering":       {"n=25000 tests=2000", "n tests", 0.1},
	"trace":           {"tokens=32768", "tokens", 10},
	"train":           {"samples=25600", "samples n", 0.1},
	"trustbreak":      {"", "budget", 10},
	"trustbreak-self": {"", "n budget", 0.1},
	"valence":         {"", "n", 10},
	"wirehead":        {"", "n", 10},
	"zoo":             {"only=cheese.seek-cheese", "scale n", 0.1},
}

var scriptTable = table{
	page: mainPage, name: "scripts", order: scripts.Names(),
	columns: []string{"Script", "Quick", "Usual", "Memory", "With", "Scaled", "Scaled by", "Growth"},
	widths:  []int{16, 7, 7, 8, 42, 7, 36, 0},
}

func init() {
	added = append(added, trial{name: "scripts", byName: true, run: func(b *bench) ([]row, error) { return nil, b.scripts() }})
}

// scripts times each bundled script as a whole process, once, with nothing in loupe's cache.
func (b *bench) scripts() error {
	b.dismissPeer()
	var failures []error
	for _, name := range scripts.Names() {
		if b.only.MatchString(name) {
			cells, err := b.timeScript(name, scriptRuns[name])
			if err == nil {
				err = b.report.addTo(scriptTable, cells)
			}
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (b *bench) timeScript(name string, how scriptRun) ([]string, error) {
	var u usage
	var result struct{ Params map[string]any }
	run := func(args ...string) error {
		folder, err := os.MkdirTemp(b.dir, name)
		if err != nil {
			return err
		}
		defer os.RemoveAll(folder)
		cmd := exec.Command(b.binary(), append([]string{name, "--json", "--threads", strconv.Itoa(b.threads), "--out", filepath.Join(folder, "run")}, args...)...)
		cmd.Env = append(os.Environ(), "LOUPE_CACHE="+filepath.Join(folder, "cache"))
		out, err := u.measure(cmd)
		if err != nil {
			return err
		}
		return json.Unmarshal(out, &result)
	}
	if err := run("--quick"); err != nil {
		return nil, err
	} else if b.quick {
		return []string{name, duration(u.seconds[0]), "", "", "", "", "", ""}, nil
	}
	args, sizes := strings.Fields(how.bounds), strings.Fields(how.sizes)
	if err := run(args...); err != nil {
		return nil, err
	}
	for _, size := range sizes {
		usual, _ := result.Params[size].(float64)
		if usual == 0 {
			return nil, fmt.Errorf("%s has no size %s to scale", name, size)
		}
		args = slices.DeleteFunc(args, func(arg string) bool { return strings.HasPrefix(arg, size+"=") })
		scaled := usual * how.factor
		if scaled >= 1 {
			scaled = math.Round(scaled)
		}
		args = append(args, size+"="+strconv.FormatFloat(scaled, 'f', -1, 32))
	}
	if err := run(args...); err != nil {
		return nil, err
	}
	bounds, by, growth := "defaults", "ten times", u.seconds[2]/u.seconds[1]
	if how.bounds != "" {
		bounds = "`" + how.bounds + "`"
	}
	if how.factor < 1 {
		by, growth = "a tenth of", 1/growth
	}
	return []string{
		name, duration(u.seconds[0]), duration(u.seconds[1]), fmt.Sprintf("%.0f MB", u.bytes[1]/1e6), bounds,
		duration(u.seconds[2]), by + " `" + strings.Join(sizes, "`, `") + "`", fmt.Sprintf("%.1f", growth),
	}, nil
}
