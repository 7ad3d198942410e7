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
	callRounds = 3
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
			trials = append(trials, trial{name: "calls-" + group, run: func(b *bench) ([]row, error) { return nil, b.calls(group) }})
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
		cmd, err := b.torchCommand(textEnv, "calls_"+group+".py", &j, false)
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
	// run times a side, and compares its outputs with those from Lua.
	run := func(s *side) (float64, error) {
		took, err := b.timeOnce(s, j, j.N == c.Tiny)
		if err != nil || s == sides[0] || c.Tolerance == 0 {
			return took, err
		}
		result, err := checkpoint.ReadNumpy(filepath.Join(b.dir, "result.npy"))
		if err == nil {
			gap = max(gap, difference([][]float64{thin(result.Tensors[""].Data)}, s.Outputs))
		}
		return took, err
	}
	for cell := tinyCell; cell <= tenfoldCell; cell++ {
		var ok bool
		if j.N, ok = sizes[cell]; !ok {
			continue
		}
		took, err := run(sides[0]) // first, since it writes the others' inputs
		if err != nil {
			return nil, err
		}
		ours, cells[cell] = append(ours, took), duration(took)
		if c.Peer {
			theirs, err := run(sides[1])
			if err != nil {
				return nil, err
			}
			cells[cell], peers = cells[cell]+", "+twoFigures(theirs/took)+"x", append(peers, sides[1].Label)
		}
		if fromGo && cell == usualCell {
			worker, err := launch(workerCommand(j, false))
			if err != nil {
				return nil, err
			}
			took, err = run(worker)
			worker.close()
			if err != nil {
				return nil, err
			}
			cells[goCell] = duration(took)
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

// timeOnce gives the median seconds of one run of a job. Its first run counts only if it is long,
// and not at the tiny size, where a library may still be loading its parts.
func (b *bench) timeOnce(s *side, j job, tiny bool) (float64, error) {
	if err := s.begin(j); err != nil || b.quick || !tiny && s.First > longCall {
		return s.First, err
	}
	defer s.freeze()
	// A heap takes some runs to reach its size, and fresh pages cost more than most calls.
	warming := s.First
	if tiny {
		warming = 0
	}
	for i := 0; i < 10 && warming < 4*callRound; i++ {
		seconds, err := s.seconds(1)
		if err != nil {
			return 0, err
		}
		warming += seconds
	}
	var took sample
	for times, spent := 1, 0.0; len(took) < callRounds && spent < 10*callRound; {
		seconds, err := s.seconds(times)
		if err != nil {
			return 0, err
		} else if len(took) == 0 && seconds < 0.75*callRound {
			times = int(float64(times)*min(30, callRound/seconds)) + 1
		} else {
			took, spent = append(took, seconds/float64(times)), spent+seconds
		}
	}
	return took.median(), nil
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
