package graph

import "loupe/nn/tensor"

// weightSums adds up the gradients of weights over regions, ops and chunks. Those of a job whose Weights are empty stay on its device.
type weightSums interface {
	add(id int, grad *tensor.Tensor)
	// collect runs a back end's job, which overwrites its Weights.
	collect(job *Job, run func(*Job))
	finish()
}

func (e *Executor) newWeightSums(job *Job) weightSums {
	if holder, ok := e.Backend.(Holder); ok && job.Weights != nil && len(job.Weights) == 0 && len(e.Graph.Params) > 0 {
		all, offsets := holder.Gradients()
		s := &deviceSums{all, tensor.NewFlat(e.Device, all.Len()), offsets}
		s.total.Clear()
		return s
	}
	return &hostSums{into: job.Weights}
}

type hostSums struct {
	into, spare [][]float32
	started     bool
}

// finish clears the sums, unless something has been written to them.
func (s *hostSums) finish() {
	for i := 0; i < len(s.into) && !s.started; i++ {
		clear(s.into[i])
	}
	s.started = true
}

func (s *hostSums) add(id int, grad *tensor.Tensor) { s.addFloats(id, grad.Floats()) }

func (s *hostSums) addFloats(id int, grad []float32) {
	s.finish()
	tensor.Add.Definition().Lanes(s.into[id], s.into[id], grad, nil)
}

func (s *hostSums) collect(job *Job, run func(*Job)) {
	if !s.started {
		job.Weights, s.started = s.into, true
		run(job)
		return
	}
	for _, sum := range s.into[len(s.spare):] {
		s.spare = append(s.spare, tensor.AllocDirty(len(sum)))
	}
	job.Weights = s.spare
	run(job)
	for id, grad := range s.spare {
		s.addFloats(id, grad)
	}
}

// deviceSums keeps a total beside the back end's own gradients, and leaves it in those.
type deviceSums struct {
	own, total tensor.Flat
	offsets    []int
}

func (s *deviceSums) add(id int, grad *tensor.Tensor) {
	if s.offsets[id] < 0 {
		return
	}
	sum := s.total.From(s.offsets[id]).Shaped(tensor.ShapeOf(grad))
	sum.Write(tensor.Add.Of(sum, grad.To(sum.Device())))
}

func (s *deviceSums) collect(job *Job, run func(*Job)) {
	job.Weights = [][]float32{}
	run(job)
	sum := s.total.Vector("values")
	sum.Write(tensor.Add.Of(sum, s.own.Vector("values")))
}

func (s *deviceSums) finish() { s.own.Write(s.total) }

// TakeGradients takes those that a job has left on the device of a twin, whose graph has the same parameters.
func (e *Executor) TakeGradients(twin *Executor, job *Job) error {
	if e == twin || job.Weights == nil || len(job.Weights) > 0 || len(e.Graph.Params) == 0 {
		return nil
	}
	_, err := tensor.Try(func() any {
		to, _ := e.Backend.(Holder).Gradients()
		from, _ := twin.Backend.(Holder).Gradients()
		to.Write(from)
		return nil
	})
	return err
}
