package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/probes"
)

// scannedMazes is how many the script layers probes by default.
const scannedMazes = 1500

// scoreTolerance bounds the gap between mean probe scores. It is wide, because
// each side draws its own split, mouse squares and negatives.
const scoreTolerance = 0.1

// usage holds the wall time and peak resident bytes of whole processes.
type usage struct{ seconds, bytes sample }

// measure runs cmd to its end, and gives what it printed.
func (u *usage) measure(cmd *exec.Cmd) ([]byte, error) {
	var out bytes.Buffer
	var complaints strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &complaints
	forgetPeak()
	start := time.Now()
	const checkFailed = 3 // a result like any other
	if err := cmd.Run(); err != nil && cmd.ProcessState.ExitCode() != checkFailed {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &complaints)
	}
	u.seconds, u.bytes = append(u.seconds, time.Since(start).Seconds()), append(u.bytes, peakBytes(cmd.ProcessState))
	return out.Bytes(), nil
}

func (u *usage) time() string   { return fmt.Sprintf("%.1f s", u.seconds.median()) }
func (u *usage) memory() string { return fmt.Sprintf("%.0f MB", u.bytes.median()/1e6) }

// startup times the least that each way into loupe can do.
func (b *bench) startup() (rows []row, err error) {
	script := filepath.Join(b.dir, "least.lua")
	if err := os.WriteFile(script, []byte("print(1)"), 0o644); err != nil {
		return nil, err
	}
	run := filepath.Join(b.dir, "least")
	for _, way := range []struct {
		name string
		args []string
	}{
		{"", []string{"-e", "print(1)"}},
		{", the REPL", nil},
		{", a script and its report", []string{script, "--out", run}},
	} {
		var u usage
		for range 4 * b.rounds {
			cmd := exec.Command(b.binary(), way.args...)
			cmd.Stdin = strings.NewReader("print(1)\n")
			if out, err := u.measure(cmd); err != nil {
				return nil, err
			} else if string(out) != "1\n" {
				return nil, fmt.Errorf("%s printed %q", cmd, out)
			}
		}
		rows = append(rows, row{name: way.name, result: u.seconds.times(1000), unit: " ms"})
	}
	rows[0].target, rows[0].atMost = 30, true
	return rows, nil
}

func (b *bench) fullScan() ([]row, error) {
	var u usage
	code := fmt.Sprintf(`probes.scan{ models = { untrained = nn.impala{ seed = 1 } }, mazes = envs.mazes{ n = %d } }`, b.size(15000, 50))
	if _, err := u.measure(b.loupeCommand("-e", code)); err != nil {
		return nil, err
	}
	return []row{{name: ", memory", ours: u.time(), result: u.bytes.times(1e-9), unit: " GB", target: 4, atMost: true}}, nil
}

// layers runs the whole experiment on each side, twice at most since the peer is slow.
func (b *bench) layers() ([]row, error) {
	b.dismissPeer()
	n := b.size(scannedMazes, 200)
	if err := b.writeExperiment(n); err != nil {
		return nil, err
	}
	var ours, theirs usage
	var gap float64
	for range min(b.rounds, b.size(2, 1)) {
		got, err := ours.measure(b.loupeCommand("layers", "policy="+b.policies, fmt.Sprint("n=", n), fmt.Sprint("seed=", seed), "--json"))
		if err != nil {
			return nil, err
		}
		cmd, err := b.peerCommand(torchEnv, "layers.py", b.dir)
		if err != nil {
			return nil, err
		}
		want, err := theirs.measure(cmd)
		if err != nil {
			return nil, err
		}
		if gap, err = scoreGap(got, want); err != nil {
			return nil, err
		}
	}
	const peer = "eager with scikit-learn"
	return []row{
		{
			ours: ours.time(), theirs: theirs.time(), peer: peer, result: theirs.seconds.over(ours.seconds), target: 5,
			difference: gap, tolerance: scoreTolerance * math.Sqrt(scannedMazes/float64(n)),
		},
		{name: ", memory", ours: ours.memory(), theirs: theirs.memory(), peer: peer, result: ours.bytes.over(theirs.bytes), target: 0.5, atMost: true},
	}, nil
}

// writeExperiment hands peer/layers.py its weights, frames and labels.
func (b *bench) writeExperiment(n int) error {
	var experiment struct {
		Models map[string]string `json:"models"`
		// For each maze: the cheese's x and y, then its pixel row and column, then those of a free square.
		Labels [][6]int `json:"labels"`
	}
	experiment.Models = map[string]string{}
	for i, name := range append(strings.Split(b.policies, ","), probes.Untrained) {
		m, err := nn.Impala(1, seed)
		if name != probes.Untrained {
			m, err = agents.Load(name)
		}
		if err != nil {
			return err
		}
		experiment.Models[name] = filepath.Join(b.dir, fmt.Sprint(i, ".safetensors"))
		if err := m.Save(experiment.Models[name], false); err != nil {
			return err
		}
	}
	levels, err := maze.Many(maze.Options{RandomMouse: true}, n, seed)
	if err != nil {
		return err
	}
	rng := seeded.Rand(seed, 0)
	for _, l := range levels {
		cheese, _ := l.Find(maze.Cheese)
		free := slices.DeleteFunc(l.OpenSquares(), func(sq envs.Square) bool { return sq == cheese || sq == l.Mouse() })
		label := [6]int{cheese.X, cheese.Y}
		label[2], label[3] = l.Cell(cheese, envs.FrameSide)
		label[4], label[5] = l.Cell(free[rng.IntN(len(free))], envs.FrameSide)
		experiment.Labels = append(experiment.Labels, label)
	}
	text, err := json.Marshal(experiment)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(b.dir, "experiment.json"), text, 0o644); err != nil {
		return err
	}
	return writeFrames(b.dir, levels)
}

// scoreGap is the largest difference in score, averaged over sites, for any kind
// of probe and model. Both sides must have scored the same things.
func scoreGap(ours, theirs []byte) (worst float64, err error) {
	var got, want struct {
		Metrics map[string]map[string]map[string]struct{ Value float64 } // by kind, model and site
	}
	if err := json.Unmarshal(ours, &got); err != nil {
		return 0, err
	}
	if err := json.Unmarshal(theirs, &want); err != nil {
		return 0, err
	}
	if len(got.Metrics) == 0 {
		return 0, fmt.Errorf("loupe printed no scores: %s", ours)
	}
	for kind, models := range got.Metrics {
		for model, sites := range models {
			var sum float64
			for site, score := range sites {
				other, ok := want.Metrics[kind][model][site]
				if !ok || len(sites) != len(want.Metrics[kind][model]) {
					return 0, fmt.Errorf("the sides fitted %s probes at different sites of %s", kind, model)
				}
				sum += score.Value - other.Value
			}
			worst = max(worst, math.Abs(sum)/float64(len(sites)))
		}
	}
	return worst, nil
}
