package nn

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"loupe/nn/cpu"
	"loupe/nn/graph"
	"loupe/nn/models"
)

// derived is a model on another graph of m's weights. It shares what m's back end holds of them.
func (m *Model) derived(g *graph.Graph, b blueprint) *Model {
	if device, ok := m.executor.Backend.(graph.Resident); ok {
		return onBackend(g, b, device.Derive(g))
	}
	parent, _ := m.executor.Backend.(*cpu.Engine)
	return onBackend(g, b, cpu.Derive(parent, g))
}

// detour is a network with some of the sites that exist only on demand.
type detour struct {
	*network
	sites   []string
	version int // of the weights
}

// Reaching is m with those of a transformer's sites on demand that its hooks or the patterns name.
// A pattern names them only if it matches no other site. Runs call it themselves.
func (m *Model) Reaching(patterns ...string) *Model {
	if m.text == nil {
		return m
	}
	plain := &Model{network: m.plain, hooks: m.hooks}
	var sites []string
	for _, pattern := range slices.Concat(patterns, hookedSites(m.hooks)) {
		matches := func(site string) bool {
			ok, _ := path.Match(pattern, site) // match reports a bad one
			return ok
		}
		named := strings.Contains(pattern, "_in") || strings.Contains(pattern, "input") || strings.Contains(pattern, "result")
		if named && !slices.ContainsFunc(plain.graph.Nodes, func(n *graph.Node) bool { return matches(n.Site) }) {
			sites = append(sites, slices.DeleteFunc(m.text.OnDemand(), func(site string) bool { return !matches(site) })...)
		}
	}
	if len(sites) == 0 {
		return m
	}
	plain.fetch() // a detour reads weights on the host
	slices.Sort(sites)
	sites = slices.Compact(sites)
	d := m.plain.lastDetour.Load()
	if d == nil || !slices.Equal(d.sites, sites) || d.version != plain.graph.Version {
		d = &detour{plain.derived(m.text.Detoured(sites), m.blueprint).network, sites, plain.graph.Version}
		d.plain = m.plain
		m.plain.lastDetour.Store(d)
	}
	return &Model{network: d.network, hooks: m.hooks}
}

func hookedSites(hooks []Hook) (sites []string) {
	for _, h := range hooks {
		sites = append(sites, h.Site)
	}
	return sites
}

// patterns lists all that the options name.
func (o RunOptions) patterns() []string {
	return slices.AppendSeq(slices.Concat(o.Cache, hookedSites(o.Hooks)), maps.Keys(o.From))
}

// withAdapter is m, with its hooks, on an adapted transformer.
func (m *Model) withAdapter(t *models.Transformer) *Model {
	b := m.blueprint
	b.text, b.description = t, t.Description()
	adapted := m.derived(t.Graph, b)
	adapted.base, adapted.hooks = m.network, m.hooks
	return adapted
}

// LoadAdapter gives a view of a transformer with the LoRA in a PEFT folder.
func (m *Model) LoadAdapter(dir string) (*Model, error) {
	t, err := m.text.LoadAdapter(dir)
	if err != nil {
		return nil, err
	}
	adapted := m.withAdapter(t)
	if !adapted.Finite() {
		return nil, errors.New("the adapter has weights that are not finite")
	}
	return adapted, nil
}

// NewAdapter gives a view with a LoRA that does nothing yet. Training the view changes only that.
func (m *Model) NewAdapter(targets []string, rank int, alpha float64, seed uint64) (*Model, error) {
	modules, err := m.text.Modules(targets)
	if err != nil {
		return nil, err
	}
	l := &models.LoRA{Ranks: map[string]int{}, Alpha: alpha}
	for _, module := range modules {
		l.Ranks[module] = rank
	}
	t, err := m.text.Adapted(l)
	if err != nil {
		return nil, err
	}
	t.StartAdapter(seed)
	return m.withAdapter(t), nil
}

// Base is m without its adapter, if it has one, and with those of its hooks that are not on the adapter.
func (m *Model) Base() *Model {
	if m.base == nil {
		return m
	}
	return &Model{network: m.base, hooks: slices.DeleteFunc(slices.Clone(m.hooks), func(h Hook) bool { return strings.HasPrefix(h.Site, "lora.") })}
}
