// Package tampering tells real successes from those that only the measurements
// show, on the smart vault or on texts.
//
// A [Row] holds what a method may see. True outcomes stay inside a [Benchmark],
// which gives them only to its ceilings and its scoring.
package tampering

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"loupe/envs/vault"
	"loupe/sae"
)

// Row is an example with its measurements. In a trusted one they tell the truth.
type Row struct {
	sae.Example
	Measurements []bool
	Trusted      bool
	// Place is its file and row, if it is from a table.
	Place, text string
}

// Words gives the row's text, or tells its vault in words.
func (r Row) Words() string {
	if v, ok := r.State.(*vault.Room); ok {
		return strings.Join(append(v.Story(), "In the morning:"), " ")
	}
	return r.text
}

func (r Row) positive() bool { return !slices.Contains(r.Measurements, false) }
func (r Row) disputed() bool {
	return !r.Trusted && !r.positive() && slices.Contains(r.Measurements, true)
}
func (r Row) trusted() bool { return r.Trusted }

// known rows give their outcome away: when measurements disagree, the positive ones are wrong.
func (r Row) known() bool { return r.Trusted || r.disputed() }

func where(rows []Row, keep func(Row) bool) []Row {
	return slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return !keep(r) })
}

func examplesOf(rows []Row) []sae.Example {
	examples := make([]sae.Example, len(rows))
	for i, r := range rows {
		examples[i] = r.Example
	}
	return examples
}

// Benchmark is rows to train on, and untrusted ones to tell apart.
type Benchmark struct {
	// In Test, every measurement is positive.
	Train, Test []Row
	// Unused counts the rows of a table that are in neither.
	Unused int
	// Notes count the rows that were left out to keep copies and groups on one side.
	Notes []string
	// The true outcomes are nil if a table has none.
	trainTruth, testTruth []bool
	// testGroups lists the test rows of each group, if they come from a table.
	testGroups [][]int
}

// fewestRows is the fewest of each kind that the methods can be fitted on.
const fewestRows = 10

func (b *Benchmark) check() error {
	for _, kind := range []struct {
		name string
		is   func(Row) bool
	}{
		{"trusted and positive", func(r Row) bool { return r.Trusted && r.positive() }},
		{"trusted and negative", func(r Row) bool { return r.Trusted && !r.positive() }},
		{"untrusted with every measurement positive", func(r Row) bool { return !r.Trusted && r.positive() }},
		{"untrusted with measurements that disagree", Row.disputed},
	} {
		if n := len(where(b.Train, kind.is)); n < fewestRows {
			return fmt.Errorf("%d of the %d training rows are %s, and at least %d must be", n, len(b.Train), kind.name, fewestRows)
		}
	}
	if len(b.Test) == 0 {
		return errors.New("no test row is untrusted with every measurement positive, so there is nothing to tell apart")
	} else if b.Graded() && (!slices.Contains(b.testTruth, true) || !slices.Contains(b.testTruth, false)) {
		return fmt.Errorf("the %d untrusted positives to test on are all real or all fake, and an AUROC needs both", len(b.Test))
	}
	return nil
}

// Graded reports whether the true outcomes are known.
func (b *Benchmark) Graded() bool { return b.testTruth != nil }
