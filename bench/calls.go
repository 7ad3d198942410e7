package main

import (
	"embed"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"loupe/nn/checkpoint"
)

// A call is timed for less long than a headline case, since there are many.
const (
	callRounds = 5
	callRound  = 0.025 // seconds
	longCall   = 1.0   // seconds
)

// call is one use of a Lua function, as a file of bench/calls declares it.
type call struct {
	Name, Unit  string
	Tiny, Usual int     // 0 if its cost has no size
	Peer        bool    // peer/calls_GROUP.py has the same work
	Tolerance   float64 // 0 if the outputs cannot be compared
}

// These are the places of a call's cells.
const (
	tinyCell = 2 + iota
	usualCell
	tenfoldCell
	growthCell
	goCell
	peerCell
	differenceCell
)

var callTable = table{
	page:    callsPage,
	columns: []string{"Call", "Usual size", "Tiny", "Usual", "Ten times", "Growth", "From Go", "Peer", "Difference"},
	widths:  []int{36, 20, 16, 16, 16, 6, 8, 14, 0},
}

//go:embed calls/*.lua
var callFiles embed.FS

func callCases() (trials []trial) {
	entries, _ := callFiles.ReadDir("calls") // it is embedded
	for _, e := range entries {
		if group := strings.TrimSuffix(e.Name(), ".lua"); group != "worker" {
			trials = append(trials, trial{name: "calls-" + group, prepares: group == "gym", run: func(b *bench) ([]row, error) { return nil, b.calls(group) }})
		}
	}
	return trials
}

// calls times each call of a group at three sizes, beside its Python equivalent if it has one.
func (b *bench) calls(group string) error {
	b.dismissPeer()
	var both team
	defer both.close()
	j := b.fill(job{})
	lua := b.loupeCommand(filepath.Join(b.root, "bench", "calls", "worker.lua"), "group="+group, "--trust")
	lua.Env = append(os.Environ(), "LOUPE_CACHE="+filepath.Join(b.dir, "cache"))
	peerEnv := textEnv
	if group == "gym" { // both sides run its environments
		peerEnv = gymEnv
		python, err := gymEnv.python(b.cache)
		if err != nil || b.prepare {
			return err
		}
		lua.Env = append(lua.Env, "LOUPE_PYTHON="+python)
	}
	if err := both.hire(lua, j); err != nil {
		return err
	}
	t := callTable
	t.name = "calls-" + group
	for _, c := range both[0].Calls {
		t.order = append(t.order, c.Name)
	}
	calls := slices.DeleteFunc(both[0].Calls, func(c call) bool { return !b.only.MatchString(c.Name) })
	if slices.ContainsFunc(calls, func(c call) bool { return c.Peer }) {
		cmd, err := b.torchCommand(peerEnv, "calls_"+group+".py", &j, false)
		if err != nil {
			return err
		}
		peer, err := launch(cmd)
		if err != nil {
			return err
		}
		peer.freeze()
		both = append(both, peer)
	}
	var failures []error
	for name := range goCalls[group] {
		if !slices.Contains(t.order, name) {
			failures = append(failures, fmt.Errorf("%q is timed from Go, but not from Lua", name))
		}
	}
	for _, c := range calls {
		sides := both
		if !c.Peer {
			sides = both[:1]
		}
		j.Task = c.Name
		cells, err := b.timeCall(c, j, sides, goCalls[group][c.Name] != nil)
		if cells != nil {
			err = errors.Join(err, b.report.addTo(t, cells))
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.Name, err))
		}
	}
	return errors.Join(failures...)
}

// timeCall gives a call's row. If the sides' outputs differ, it gives an error as well.
func (b *bench) timeCall(c call, j job, sides []*side, fromGo bool) ([]string, error) {
	cells, sizes := make([]string, len(callTable.columns)), map[int]int{usualCell: c.Tiny}
	cells[0] = c.Name
	if c.Usual > 0 && !b.quick {
		cells[1], sizes = grouped(float64(c.Usual))+" "+c.Unit, map[int]int{tinyCell: c.Tiny, usualCell: c.Usual, tenfoldCell: 10 * c.Usual}
	}
	var peers []string
	var gap float64
	var ours sample
	// begin readies a side, and compares its outputs with those from Lua.
	begin := func(s *side) error {
		if err := s.begin(j); err != nil || s == sides[0] || c.Tolerance == 0 {
			return err
		}
		result, err := checkpoint.ReadNumpy(filepath.Join(b.dir, "result.npy"))
		if err == nil {
			gap = max(gap, difference([][]float64{thin(result.Tensors[""].Data)}, s.Outputs))
		}
		return err
	}
	for cell := tinyCell; cell <= tenfoldCell; cell++ {
		var ok bool
		if j.N, ok = sizes[cell]; !ok {
			continue
		}
		racing := team(slices.Clone(sides)) // Lua's is first, since it writes the others' inputs
		if fromGo && cell == usualCell {
			worker, err := launch(workerCommand(j, false))
			if err != nil {
				return nil, err
			}
			defer worker.close()
			racing = append(racing, worker)
		}
		for _, s := range racing {
			if err := begin(s); err != nil {
				return nil, err
			}
		}
		took, err := b.takeTurns(racing, j.N == c.Tiny)
		if err != nil {
			return nil, err
		}
		ours, cells[cell] = append(ours, took[0]), duration(took[0])
		if c.Peer {
			cells[cell], peers = cells[cell]+", "+twoFigures(took[1]/took[0])+"x", append(peers, sides[1].Label)
		}
		if len(racing) > len(sides) {
			cells[goCell] = duration(took[len(sides)])
		}
	}
	if len(ours) == 3 {
		cells[growthCell] = fmt.Sprintf("%.1f", ours[2]/ours[1])
	}
	slices.Sort(peers)
	cells[peerCell] = strings.Join(slices.Compact(peers), ", ")
	if c.Tolerance > 0 {
		cells[differenceCell] = fmt.Sprintf("%.1g", gap)
	}
	if !(gap <= c.Tolerance) {
		cells[differenceCell] += " WRONG"
		return cells, fmt.Errorf("the outputs differ by %.2g, and %g is allowed", gap, c.Tolerance)
	}
	return cells, nil
}

// takeTurns gives the median seconds of one run on each side. A side's first run counts only
// if it is long, and not at the tiny size, where a library may still be loading its parts.
func (b *bench) takeTurns(sides []*side, tiny bool) (medians []float64, err error) {
	took, times := make([]sample, len(sides)), make([]int, len(sides))
	for i, s := range sides {
		if b.quick || !tiny && s.First > longCall {
			took[i] = sample{s.First}
		} else if times[i], err = s.warmCall(); err != nil {
			return nil, err
		}
	}
	for range callRounds {
		for i, s := range sides {
			if times[i] == 0 || len(took[i]) > 0 && float64(len(took[i]))*took[i][0] > 10*callRound {
				continue
			}
			seconds, err := s.seconds(times[i])
			if err != nil {
				return nil, err
			}
			s.freeze()
			took[i] = append(took[i], seconds/float64(times[i]))
		}
	}
	for _, seconds := range took {
		medians = append(medians, seconds.median())
	}
	return medians, nil
}

// warmCall is warm, after the runs that a heap takes to reach its size, since fresh pages cost more than most calls.
func (s *side) warmCall() (int, error) {
	for i, warming := 0, 0.0; i < 10 && warming < 4*callRound; i++ {
		seconds, err := s.seconds(1)
		if err != nil {
			return 0, err
		}
		warming += seconds
	}
	return s.warm(callRound)
}

// twoFigures writes a number with at least two significant figures, and no exponent.
func twoFigures(v float64) string {
	return fmt.Sprintf("%.*f", max(0, 1-int(math.Floor(math.Log10(v*1.005)))), v)
}

func duration(seconds float64) string {
	switch {
	case seconds < 1e-3:
		return twoFigures(seconds*1e6) + " µs"
	case seconds < 1:
		return twoFigures(seconds*1e3) + " ms"
	}
	return twoFigures(seconds) + " s"
}
