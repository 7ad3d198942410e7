package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The precisions of a side.
const (
	exact    = "float32"
	tf32     = "tf32"
	bfloat16 = "bfloat16"
)

const precisionVariable = "LOUPE_CUDA_PRECISION"

// pairing is the precision of each side of a row.
type pairing struct{ ours, theirs string }

func (p pairing) String() string { return " " + p.ours + "/" + p.theirs }

// tolerance widens that of float32 for the coarser side. TF32 keeps 11 bits of each factor.
func (p pairing) tolerance(strict float64) float64 {
	switch {
	case p.ours == bfloat16 || p.theirs == bfloat16:
		return roundingTolerance
	case p.ours == tf32 || p.theirs == tf32:
		return min(100*strict, 0.2)
	}
	return strict
}

// gpuRace is a job that loupe and PyTorch both do on a GPU, with a worker for each side and precision.
type gpuRace struct {
	name     string
	job      job
	write    func(job) error // its inputs
	env      environment
	script   string
	pairings []pairing
	target   float64
	// tolerance is for float32 on both sides.
	tolerance float64

	peers   map[string]*side
	failure error // of preparing
}

// chooseRaces keeps the rows whose names match.
func chooseRaces(all []*gpuRace, chosen *regexp.Regexp) []*gpuRace {
	return slices.DeleteFunc(all, func(r *gpuRace) bool {
		r.pairings = slices.DeleteFunc(slices.Clone(r.pairings), func(p pairing) bool { return !chosen.MatchString(r.name + p.String()) })
		return len(r.pairings) == 0
	})
}

// precisions lists those that each side needs, unless the side is left out.
func (r *gpuRace) precisions(only string) (ours, theirs []string) {
	for _, p := range r.pairings {
		if only != peerSide && !slices.Contains(ours, p.ours) {
			ours = append(ours, p.ours)
		}
		if only != loupeSide && !slices.Contains(theirs, p.theirs) {
			theirs = append(theirs, p.theirs)
		}
	}
	return ours, theirs
}

// jobIn is the job at one precision.
func (r *gpuRace) jobIn(precision string) job {
	j := r.job
	j.Options = map[string]any{"precision": precision}
	maps.Copy(j.Options, r.job.Options)
	return j
}

// prepare writes the inputs, and has the peers build and compile all their ways. Many races do so at once.
func (r *gpuRace) prepare(b *bench, deadline time.Time) error {
	start := time.Now()
	_, theirs := r.precisions(b.proof.side)
	r.peers = map[string]*side{}
	for _, precision := range theirs {
		cmd, err := b.peerCommand(r.env, r.script)
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, "OMP_NUM_THREADS=1", "TORCHINDUCTOR_COMPILE_THREADS=1") // there are more peers than cores
		peer, err := launch(cmd)
		if err != nil {
			return err
		}
		r.peers[precision] = peer
	}
	r.job.Dir = filepath.Join(b.dir, r.name)
	if err := os.Mkdir(r.job.Dir, 0o755); err != nil {
		return err
	}
	if err := r.write(r.job); err != nil {
		return err
	}
	return together(len(theirs), func(i int) error {
		j := r.jobIn(theirs[i])
		j.Prepare, j.Options["deadline"] = true, deadline.Unix()
		err := r.peers[theirs[i]].begin(j)
		fmt.Fprintf(os.Stderr, "(PyTorch prepared %s in %s in %.0f s)\n", r.name, theirs[i], time.Since(start).Seconds())
		return err
	})
}

// hire starts loupe's worker at one precision.
func (r *gpuRace) hire(precision string) (*side, error) {
	cmd := workerCommand(r.job, false)
	cmd.Env = append(cmd.Env, deviceVariable+"=cuda")
	if precision == tf32 {
		cmd.Env = append(cmd.Env, precisionVariable+"="+tf32)
	}
	s, err := launch(cmd)
	if err == nil {
		err = s.begin(r.jobIn(precision))
	}
	if err != nil {
		s.kill()
		return nil, fmt.Errorf("loupe in %s: %w", precision, err)
	}
	return s, nil
}

// choose has a peer pick its fastest way. A peer that lacks some ways still races, but fails the proof.
func (r *gpuRace) choose(precision string, record *proofRecord) (*side, error) {
	peer := r.peers[precision]
	if err := peer.begin(r.jobIn(precision)); err != nil {
		return nil, fmt.Errorf("PyTorch in %s: %w", precision, err)
	}
	err := record.addWays(r.name+" "+precision, peer.reply)
	if len(peer.Failures) > 0 {
		err = fmt.Errorf("PyTorch in %s lacks some ways: %s", precision, strings.Join(peer.Failures, "; "))
	}
	return peer, err
}

// run needs a quiet GPU, on which the workers take turns. One that fails to start costs only its own rows.
func (r *gpuRace) run(b *bench) (rows []row, err error) {
	ours, theirs := r.precisions(b.proof.side)
	workers, peers := make([]*side, len(ours)), map[string]*side{}
	defer func() {
		for _, s := range slices.AppendSeq(workers, maps.Values(r.peers)) {
			s.kill()
		}
	}()
	if r.failure != nil {
		return nil, r.failure
	}
	err = together(len(ours), func(i int) (err error) {
		workers[i], err = r.hire(ours[i])
		return err
	})
	for _, precision := range theirs {
		peer, failure := r.choose(precision, &b.proof.record)
		peers[precision], err = peer, errors.Join(err, failure)
	}
	if len(ours) == 0 {
		return nil, err
	}
	sides := slices.DeleteFunc(slices.AppendSeq(slices.Clone(workers), maps.Values(peers)), func(s *side) bool { return s == nil })
	if len(sides) == 0 {
		return nil, err
	}
	rates, failure := b.race(sides...)
	if failure != nil {
		return nil, errors.Join(err, failure)
	}
	rate := func(s *side) sample { return rates[slices.Index(sides, s)] }
	for i, us := range workers {
		if us != nil && len(theirs) == 0 {
			rows = append(rows, row{name: " " + ours[i], ours: perSecond(rate(us)), peer: fmt.Sprintf("%.3f ms a call", 1000*float64(us.Items)/rate(us).median())})
		}
	}
	for _, p := range r.pairings {
		if us, them := workers[slices.Index(ours, p.ours)], peers[p.theirs]; us != nil && them != nil {
			rows = append(rows, row{
				name: p.String(), ours: perSecond(rate(us)), theirs: perSecond(rate(them)), peer: them.Label,
				result: rate(us).over(rate(them)), target: r.target,
				difference: difference(us.Outputs, them.Outputs), tolerance: p.tolerance(r.tolerance),
			})
		}
	}
	return rows, err
}

// kill ends a worker, if it started, without the seconds that Python takes to tidy up.
func (s *side) kill() {
	if s != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Kill() // it may have failed already, and has then said why
		_ = s.cmd.Wait()
	}
}
