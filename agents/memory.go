package agents

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/tensor"
)

// Memory is what a policy carries into a step: each of its States in turn, in the order of their axes. Nil stands for zeros.
type Memory []float32

// Remembers reports whether a policy carries state. A random walk is a nil policy.
func Remembers(policy *nn.Model) bool { return policy != nil && len(policy.States()) > 0 }

// MemoryLen counts the values of a policy's [Memory].
func MemoryLen(policy *nn.Model) (n int) {
	for _, site := range policy.States() {
		n += lenOf(site)
	}
	return n
}

// Memories gives what each example of a run carries to the next.
func Memories(policy *nn.Model, r *nn.Result) []Memory {
	var all []Memory
	for _, site := range policy.States() {
		values := tensor.Must(r.State[site.Name].Permute(append([]string{"batch"}, site.Axes...)...)).Floats()
		if all == nil {
			all = make([]Memory, len(values)/lenOf(site))
		}
		for i := range all {
			all[i] = append(all[i], values[i*lenOf(site):][:lenOf(site)]...)
		}
	}
	return all
}

// Moment is an [envs.Moment]. Any policy that is shown it remembers what it would have made of the states before.
type Moment struct {
	envs.State
	// Before is nil at an episode's start.
	Before *Moment
	known  atomic.Pointer[recollection]
	once   sync.Once
	past   [sha256.Size]byte
}

// recollection is the memory that some weights bring to a moment. With no policy, it is that of any.
type recollection struct {
	policy  *nn.Model
	version int
	memory  Memory
}

// Present implements envs.Moment.
func (m *Moment) Present() envs.State { return m.State }

// Past implements envs.Moment.
func (m *Moment) Past() []byte {
	m.once.Do(func() {
		var past []byte
		if m.Before != nil {
			past = envs.Content(m.Before)
		} else if r := m.known.Load(); r != nil {
			past, _ = binary.Append(nil, binary.LittleEndian, r.memory) // it takes any numbers
		}
		m.past = sha256.Sum256(past)
	})
	return m.past[:]
}

// Then gives the moment that follows m, which is nil before an episode's start.
func (m *Moment) Then(s envs.State) *Moment { return &Moment{State: s, Before: m} }

// WithMemory gives a state that is shown with a given memory.
func WithMemory(s envs.State, memory Memory) envs.State {
	if memory == nil {
		return s
	}
	m := &Moment{State: s}
	m.known.Store(&recollection{memory: memory})
	return m
}

// memory gives what a policy brings to the moment, if that is known.
func (m *Moment) memory(policy *nn.Model) (Memory, bool) {
	if r := m.known.Load(); r != nil && (r.policy == nil || r.policy == policy && r.version == policy.Version()) {
		return r.memory, true
	}
	return nil, m.Before == nil
}

// recall gives the memory that a policy brings to each state, by running it on what came before as far as it has to.
func recall[S envs.State](policy *nn.Model, states []S) ([]Memory, error) {
	memories, depths := map[*Moment]Memory{}, map[*Moment]int{}
	var waves [][]*Moment // each waits only for those before it
	for _, state := range states {
		var unknown []*Moment
		m, _ := envs.State(state).(*Moment)
		for ; m != nil && depths[m] == 0; m = m.Before {
			memory, known := m.memory(policy)
			if known {
				memories[m] = memory
				break
			}
			unknown = append(unknown, m)
		}
		for _, m := range slices.Backward(unknown) {
			depths[m] = depths[m.Before] + 1
			if depths[m] > len(waves) {
				waves = append(waves, nil)
			}
			waves[depths[m]-1] = append(waves[depths[m]-1], m)
		}
	}
	for _, wave := range waves {
		for some := range slices.Chunk(wave, mostTrials) {
			if err := remember(policy, some, memories); err != nil {
				return nil, err
			}
		}
	}
	all := make([]Memory, len(states))
	for i, state := range states {
		m, _ := envs.State(state).(*Moment)
		all[i] = memories[m]
	}
	return all, nil
}

// remember adds the memories of some moments to those of the moments before them.
func remember(policy *nn.Model, moments []*Moment, memories map[*Moment]Memory) error {
	before := make([]envs.State, len(moments))
	for i, m := range moments {
		before[i] = WithMemory(m.Before.State, memories[m.Before])
	}
	in, err := Input(policy, before)
	if err != nil {
		return err
	}
	r, err := policy.Run(context.Background(), in, nn.RunOptions{})
	if err != nil {
		return err
	}
	for i, memory := range Memories(policy, r) {
		memories[moments[i]] = memory
		moments[i].known.Store(&recollection{policy, policy.Version(), memory})
	}
	return nil
}

// addMemories adds the policy's states to its inputs.
func addMemories(inputs map[string]*nn.Tensor, policy *nn.Model, memories []Memory) (err error) {
	from := 0
	for _, site := range policy.States() {
		size := lenOf(site)
		values := make([]float32, len(memories)*size)
		for i, memory := range memories {
			if memory != nil {
				copy(values[i*size:][:size], memory[from:])
			}
		}
		if inputs[site.Name], err = batchOf(values, site); err != nil {
			return err
		}
		from += size
	}
	return nil
}
