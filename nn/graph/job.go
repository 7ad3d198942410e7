package graph

import (
	"context"
	"slices"

	"loupe/nn/tensor"
)

// Backend runs jobs on one graph. Jobs may run at the same time as each other,
// but not while the weights change.
type Backend interface {
	// Claims reports whether it has a kernel for a node. It gets only jobs that need no other.
	Claims(n *Node) bool
	Run(ctx context.Context, job *Job) error
}

// Job is one run over N examples.
type Job struct {
	N int
	// Texts is set for a sequence graph.
	Texts *Texts
	// Sites says, by node ID, what the run does at each node.
	Sites []Use
	// Alike says that each frame differs from the last in only a few pixels, so
	// that a back end may recompute just what they reach.
	Alike bool
	// Loss, if set, fills the Seed of n examples once their Keep is written.
	// It is called concurrently, on ranges that do not overlap, or for a job of
	// one example on the caller's goroutine. It may then also replace a Seed.
	Loss func(first, n int)
	// Together asks an Executor to call Loss once, on the caller's goroutine, when it may replace any Seed.
	Together bool
	// Weights, if set, receives each parameter's gradient, summed over examples. An empty slice asks for none.
	Weights [][]float32
}

// Trains reports whether the job wants a weight's gradient. Empty Weights, which a device keeps, want all.
func (j *Job) Trains(p *Param) bool {
	return j.Weights != nil && (len(j.Weights) == 0 || len(j.Weights[p.ID]) > 0)
}

// TrainsAt is Trains for any of a node's weights.
func (j *Job) TrainsAt(n *Node) bool {
	return j.Weights != nil && slices.ContainsFunc(n.Weights(), j.Trains)
}

// Use is what a job does at one node. Each slice covers all N examples.
type Use struct {
	// Given is the node's value, which is then not computed. Frames gives it
	// instead as bytes of 0 to 255 for 0 to 1, and is called concurrently.
	Given  []float32
	Frames func(example int, pixels []byte)
	// Scenes may describe the same frames, for a back end that draws its own.
	Scenes Scenes
	// Edits change the value, in order, before anything reads it.
	Edits []Edit
	// Hook, in a job with Texts and no gradients, may then rewrite the value.
	Hook func(value []float32) error
	// Func is the same for any job of an Executor, and passes gradients. Its tensors, like
	// Tracked, which may stand beside Given, have the batch and then the node's Stored axes.
	Func    func(value *tensor.Tensor) (*tensor.Tensor, error)
	Tracked *tensor.Tensor
	// Keep receives the edited value.
	Keep []float32
	// Seed is the gradient that the loss adds directly to the edited value.
	Seed []float32
	// Grad receives the whole gradient with respect to the edited value.
	Grad []float32
	// Device may stand in for those, if the back end is a Holder. Use Values and Set.
	Device DeviceUse
}

// DeviceUse is the parts of a Use that are on a device.
type DeviceUse struct {
	Given, Keep, Seed, Grad tensor.Flat
	// Hook stands beside that of the Use. It may keep the value, and gives its replacement.
	Hook func(value tensor.Flat) (tensor.Flat, error)
}

// Holder is a back end that can read and write the memory of tensors on its device.
type Holder interface {
	Device() tensor.Device
	// Weight gives a copy there of a parameter as it now is.
	Weight(p *Param) tensor.Flat
	// SetWeight changes a parameter there, as a Stepper does.
	SetWeight(p *Param, values tensor.Flat)
	// Gradients gives the memory in which a job with empty Weights leaves them, and where each parameter's start.
	// That is negative for one that the device does not train.
	Gradients() (all tensor.Flat, offsets []int)
}

func (u *Use) arrays(which Flags) (*[]float32, *tensor.Flat) {
	switch which {
	case Given:
		return &u.Given, &u.Device.Given
	case Kept:
		return &u.Keep, &u.Device.Keep
	case Seeded:
		return &u.Seed, &u.Device.Seed
	}
	return &u.Grad, &u.Device.Grad
}

// Values gives the array for Given, Kept, Seeded or Derived, wherever it is.
func (u *Use) Values(which Flags) tensor.Flat {
	host, device := u.arrays(which)
	if device.Exists() {
		return *device
	}
	return tensor.FlatOf(*host)
}

// Set replaces that array.
func (u *Use) Set(which Flags, values tensor.Flat) {
	host, device := u.arrays(which)
	if values.Device() == nil {
		*host, *device = values.Floats(), tensor.Flat{}
	} else {
		*host, *device = nil, values
	}
}

// Has reports whether there is that array.
func (u *Use) Has(which Flags) bool {
	host, device := u.arrays(which)
	return *host != nil || device.Exists()
}

// From is what u gives and edits at a node, for the examples from first on.
func (u Use) From(n *Node, first int) Use {
	if first == 0 {
		return u
	}
	if draw := u.Frames; draw != nil {
		u.Frames = func(i int, pixels []byte) { draw(first+i, pixels) }
	}
	if u.Has(Given) {
		u.Set(Given, u.Values(Given).From(first*n.Shape.Len()))
	}
	u.Scenes, u.Edits = u.Scenes.From(first), slices.Clone(u.Edits)
	for k, e := range u.Edits {
		u.Edits[k] = e.From(first)
	}
	return u
}

// Flags is the part of a Use that planning depends on.
type Flags uint8

// One flag for each field of Use.
const (
	Given Flags = 1 << iota
	Drawn
	Edited
	Kept
	Seeded
	Derived
	Curved // some edit is
)

// Flags tells which fields of u are set.
func (u *Use) Flags() Flags {
	when := func(set bool, f Flags) Flags {
		if set {
			return f
		}
		return 0
	}
	d := &u.Device
	return when(u.Given != nil || d.Given.Exists(), Given) | when(u.Frames != nil, Drawn) | when(u.Keep != nil || d.Keep.Exists(), Kept) |
		when(u.Seed != nil || d.Seed.Exists(), Seeded) | when(u.Grad != nil || d.Grad.Exists(), Derived) |
		when(len(u.Edits) > 0, Edited) | when(len(u.Edits) > 0 && slices.ContainsFunc(u.Edits, Edit.Curved), Curved)
}

// FlagsOf gives those of each.
func FlagsOf(uses []Use) []Flags {
	flags := make([]Flags, len(uses))
	for id := range uses {
		flags[id] = uses[id].Flags()
	}
	return flags
}

// Any reports whether the job's use of some node passes a test.
func (j *Job) Any(test func(*Use) bool) bool {
	for id := range j.Sites {
		if test(&j.Sites[id]) {
			return true
		}
	}
	return false
}
