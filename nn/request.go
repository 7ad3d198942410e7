package nn

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// request is the options of a run, as nodes of its model.
type request struct {
	*Model
	RunOptions
	cached []*graph.Node
	// wanted is cached, and then the outputs and the next state if they are asked for.
	wanted []*graph.Node
	// differentiable says that hook functions may give tracked tensors.
	differentiable bool
	// given has the values that the run resumes from.
	given map[*graph.Node]*Tensor
	funcs map[*graph.Node][]func(string, *Tensor) (*Tensor, error)
}

// buffers holds values by node ID.
type buffers []tensor.Flat

func byID(a, b *graph.Node) int { return a.ID - b.ID }

// heads lists the outputs, and the next state.
func (m *Model) heads() (nodes []*graph.Node) {
	for _, out := range m.graph.Outputs {
		nodes = append(nodes, out.Node)
	}
	for _, s := range m.graph.States {
		nodes = append(nodes, s.Next)
	}
	return nodes
}

var (
	errUntracked = errors.New("a symbolic tensor would lose its gradient here: only a plain run passes one on")
	errKVCache   = errors.New("a gradient cannot pass through the cache of keys and values")
)

// admit refuses a tensor whose gradient this run would drop.
func (r *request) admit(t *Tensor) error {
	if t != nil && (t.IsPlaceholder() || t.IsTracked() && !r.Track) {
		return errUntracked
	}
	return nil
}

func (m *Model) newRequest(o RunOptions) (r *request, err error) {
	r = &request{Model: m, RunOptions: o, differentiable: o.Track, given: map[*graph.Node]*Tensor{}, funcs: map[*graph.Node][]func(string, *Tensor) (*Tensor, error){}}
	if o.Track && o.KVCache != nil {
		return r, errKVCache
	}
	if r.cached, err = m.match(o.Cache...); err != nil {
		return r, err
	}
	r.wanted = r.cached
	if !o.NoOutputs {
		r.wanted = slices.Clone(r.cached)
		for i, head := range m.heads() {
			if i >= len(m.graph.Outputs) || !slices.Contains(o.Without, m.graph.Outputs[i].Name) {
				r.wanted = append(r.wanted, head)
			}
		}
	}
	for _, site := range slices.Sorted(maps.Keys(o.From)) {
		node, err := m.resumed(site)
		if err != nil {
			return r, err
		}
		// A cached value may or may not have been through a view's hook already.
		if m.hooksAt(node) {
			return r, fmt.Errorf("this view has a hook at %s, where the run resumes, so it might act twice: "+
				"resume the policy itself, and give the hook to the call if it should act", node.Site)
		}
		if err := r.admit(o.From[site]); err != nil {
			return r, err
		}
		r.given[node] = o.From[site]
	}
	return r, nil
}

// hooksAt reports whether m is a view with a hook at a node.
func (m *Model) hooksAt(node *graph.Node) bool {
	return slices.ContainsFunc(m.hooks, func(h Hook) bool {
		nodes, _ := m.match(h.Site) // With has checked it
		return slices.Contains(nodes, node)
	})
}

// resumed finds the one site that a key of From names.
func (m *Model) resumed(site string) (*graph.Node, error) {
	nodes, err := m.match(site)
	if err != nil {
		return nil, err
	} else if len(nodes) != 1 {
		return nil, fmt.Errorf("a run resumes from one site for each tensor, but %q matches %d", site, len(nodes))
	}
	return nodes[0], nil
}

// resumedAt lists the given nodes, in the order they run.
func (r *request) resumedAt() []*graph.Node { return slices.SortedFunc(maps.Keys(r.given), byID) }

// attach notes the hooks' functions, and passes each edit to fit with each of its sites.
func (r *request) attach(hooks []Hook, fit func(*graph.Node, *Edit) error) error {
	if len(hooks) == 0 {
		return nil
	}
	needed := r.needed(r.outline(r.resumedAt()), r.heads())
	for _, h := range hooks {
		nodes, err := r.match(h.Site)
		if err != nil {
			return err
		}
		for _, node := range nodes {
			if !needed[node.ID] {
				return fmt.Errorf("a hook at %s would have no effect, as the run resumes after that site", node.Site)
			}
			if h.Edit != nil {
				if err := cmp.Or(r.admit(h.Edit.tracked), fit(node, h.Edit)); err != nil {
					return fmt.Errorf("hook at %s: %w", node.Site, err)
				}
			}
			if h.Func != nil {
				r.funcs[node] = append(slices.Clip(r.funcs[node]), h.Func)
			}
		}
	}
	return nil
}

// outline marks the given nodes, without their values: enough to tell what a job would need.
func (m *Model) outline(given []*graph.Node) []graph.Flags {
	flags := make([]graph.Flags, len(m.graph.Nodes))
	for _, n := range given {
		flags[n.ID] = graph.Given
	}
	return flags
}

// needed marks what a job with these uses computes on its way to goals.
func (m *Model) needed(uses []graph.Flags, goals []*graph.Node) []bool {
	flags := slices.Clone(uses)
	for _, node := range goals {
		flags[node.ID] |= graph.Kept
	}
	return m.graph.Needed(flags)
}

// frontier lists the nodes up to number last that later nodes read on the way
// to goals: what a run must save in order to pause there.
func (m *Model) frontier(uses []graph.Flags, last int, goals []*graph.Node) (nodes []*graph.Node) {
	needed := m.needed(uses, goals)
	for _, reader := range m.graph.Nodes[last+1:] {
		for _, in := range reader.In {
			if needed[reader.ID] && uses[reader.ID]&graph.Given == 0 && in.ID <= last && in.Kind != graph.Input && !in.Static {
				nodes = append(nodes, in)
			}
		}
	}
	return nodes
}
