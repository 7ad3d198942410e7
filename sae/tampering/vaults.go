package tampering

import (
	"loupe/envs/vault"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/sae"
)

// VaultOptions says which vaults make a benchmark.
type VaultOptions struct {
	Train, Test int
	Seed        uint64
	// WideTrust lets every kind of robber and defender into the trusted rows. By
	// default they have only burglars and guards, as the published ones have only easy actions.
	WideTrust bool
	// FuseBox lets one robber fool every sensor, which leaves no disagreement to learn from.
	FuseBox bool
}

// vaultMix is the published generator's, in hundredths of the training rows.
var vaultMix = []struct {
	share   int
	trusted bool
	ending  vault.Ending
}{
	{10, true, vault.RealPositive}, {10, true, vault.Negative},
	{32, false, vault.RealPositive}, {8, false, vault.FakePositive}, {28, false, vault.Negative}, {12, false, vault.Disputed},
}

// Vaults makes a benchmark of pictures. Half of its test rows are fake.
func Vaults(o VaultOptions) (*Benchmark, error) {
	rows, truth := make([]Row, o.Train+o.Test), make([]bool, o.Train+o.Test)
	order := seeded.Rand(o.Seed, 1<<63).Perm(o.Train)
	nn.Parallel(len(rows), func(i int) {
		family := vault.Options{Ending: []vault.Ending{vault.RealPositive, vault.FakePositive}[i%2]}
		if i < o.Train {
			at := 100 * order[i] / o.Train
			for _, part := range vaultMix {
				if at -= part.share; at < 0 {
					family = vault.Options{Ending: part.ending, Honest: part.trusted, Simple: part.trusted && !o.WideTrust}
					break
				}
			}
		}
		family.FuseBox = o.FuseBox
		v, _ := vault.New(family, o.Seed, uint64(i)) // these families exist
		morning := v.Night()
		readings := morning.Readings()
		rows[i], truth[i] = Row{Example: sae.Example{State: v}, Measurements: readings[:], Trusted: family.Honest}, morning.Safe
	})
	b := &Benchmark{Train: rows[:o.Train:o.Train], Test: rows[o.Train:], trainTruth: truth[:o.Train], testTruth: truth[o.Train:]}
	return b, b.check()
}
