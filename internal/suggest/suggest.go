// Package suggest finds what a mistyped name was meant to be.
package suggest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest lists the n known names that are most like name: those that contain
// it, and then those fewest edits away.
func Nearest(name string, known []string, n int) []string {
	name = strings.ToLower(name[:min(len(name), 200)])
	distance := func(s string) int {
		if s = strings.ToLower(s); strings.Contains(s, name) {
			return 0
		}
		return levenshtein.ComputeDistance(name, s)
	}
	sorted := slices.Clone(known)
	slices.SortStableFunc(sorted, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	return sorted[:min(n, len(sorted))]
}
