package nn

// Untrained makes a network of m's architecture with fresh weights, no hooks
// and no record of training. For an IMPALA it equals Impala with that seed.
func (m *Model) Untrained(seed uint64) *Model {
	twin := m.rebuild()
	twin.initialise(seed)
	return twin
}
