package probes

import (
	"context"
	"fmt"
	"math"
	"slices"

	"loupe/internal/parallel"
	"loupe/nn"
	"loupe/nn/tensor"
)

// job is a fit that may run beside others, on one core.
type job func() error

// runJobs runs jobs in parallel and returns the error of the first that failed.
func runJobs(ctx context.Context, jobs []job) error {
	return parallel.Try(ctx, len(jobs), func(i int) error { return jobs[i]() })
}

// trainingSet is standardised activations with the labels to predict from them.
// The rows of a group are adjacent, and the groups are in random order.
type trainingSet struct {
	*design
	layout    layout
	responses []response
	groups    []int
}

// newTrainingSet overwrites x, which is padded. Labels are by output and row.
func newTrainingSet(x nn.Matrix, l layout, labels [][]float64, groups []int) (trainingSet, error) {
	return labelled(l, labels, groups, func() (*design, error) { return standardise(x) })
}

// newFarTrainingSet takes activations on a GPU.
func newFarTrainingSet(x *nn.Tensor, l layout, labels [][]float64, groups []int) (trainingSet, error) {
	return labelled(l, labels, groups, func() (*design, error) { return standardiseOnDevice(x) })
}

func labelled(l layout, labels [][]float64, groups []int, standardised func() (*design, error)) (t trainingSet, err error) {
	t = trainingSet{layout: l, responses: make([]response, len(labels)), groups: groups}
	for i, y := range labels {
		if t.responses[i], err = newResponse(y); err != nil {
			return t, err
		}
	}
	t.design, err = standardised()
	return t, err
}

// fitter fits one design to some responses.
type fitter interface {
	// choose returns the penalty that validates best for each response.
	choose(ctx context.Context) []float64
	// fit returns a head for each response. It is the fitter's last call.
	fit(ctx context.Context, penalties []float64) ([]head, error)
}

// prepare does the work for spec that is large enough to use every core, and returns
// the jobs that finish it by setting heads[i] for response i.
func (t trainingSet) prepare(ctx context.Context, spec Spec, heads []head, memory *arena) (jobs []job) {
	d, rows, lastFifth := t.onChannels(t.layout, spec.Channels, memory), t.z.Rows, validationStart(t.groups)
	newFitter := func(d *design, responses []response, validateFrom int) fitter {
		if spec.Kind.classifies() {
			return newLogistic(d.fetched(memory), responses[0], lastFifth)
		}
		if iterates(d, len(responses), spec.Penalty) {
			return &krylov{design: d, responses: responses, groups: t.groups, room: memory.take(ridgeFloats(d.z.Rows, d.z.Cols, len(responses)))}
		}
		return newRidge(ctx, d, responses, t.groups, validateFrom, memory)
	}
	add := func(pilot, final fitter, heads []head) {
		jobs = append(jobs, func() error { return fitHeads(ctx, spec, pilot, final, heads) })
	}
	if spec.K == 0 && !spec.Kind.classifies() {
		shared := newFitter(d, t.responses, min(rows/2, lastFifth))
		add(shared, shared, heads[:len(t.responses)])
		return jobs
	}
	for i := range t.responses {
		y := t.responses[i : i+1]
		pilot, final := selected(spec, rows, lastFifth, func(rows int) fitter {
			if spec.K == 0 {
				return newFitter(d, y, lastFifth)
			}
			return newFitter(d.best(d.fStatistics(y[0], rows), spec.width(t.layout), memory), y, lastFifth)
		})
		add(pilot, final, heads[i:i+1])
	}
	return jobs
}

// selected gives the fitters that choose the penalty and that fit. selecting returns one
// to the best features as judged on the first rows.
func selected(spec Spec, rows, validateFrom int, selecting func(rows int) fitter) (pilot, final fitter) {
	final = selecting(rows)
	if spec.K > 0 && spec.Penalty == 0 {
		// Features ranked with the validation rows would fit them too well, and so
		// favour too small a penalty.
		return selecting(validateFrom), final
	}
	return final, final
}

func fitHeads(ctx context.Context, spec Spec, pilot, final fitter, heads []head) error {
	penalties := slices.Repeat([]float64{spec.Penalty}, len(heads))
	if spec.Penalty == 0 {
		penalties = pilot.choose(ctx)
	}
	fitted, err := final.fit(ctx, penalties)
	for _, h := range fitted {
		for j := 0; spec.NoClip && j < len(h.reach); j++ {
			h.reach[j] = math.MaxFloat32
		}
	}
	copy(heads, fitted)
	return err
}

// workingFloats is the memory that prepare takes for a ridge probe, beyond the activations.
func workingFloats(spec Spec, l layout, rows, responses int) int {
	n := 0
	if len(spec.Channels) > 0 {
		n = rows * stride(Spec{Channels: spec.Channels}.width(l))
	}
	width := spec.width(l)
	if spec.K == 0 {
		return n + ridgeFloats(rows, width, responses)
	}
	if spec.Penalty == 0 {
		responses *= 2 // each has a pilot
	}
	return n + responses*(rows*stride(width)+ridgeFloats(rows, width, 1))
}

func checkMemory(floats int) error {
	if err := tensor.Fits(float64(floats)); err != nil {
		return fmt.Errorf("the fit %w; use fewer rows or mazes, a smaller site, or a conv probe", err)
	}
	return nil
}
