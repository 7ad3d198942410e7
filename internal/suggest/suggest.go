// Package suggest finds what a mistyped name was meant to be.
package suggest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest lists the n known names that are most like name: those that contain
// it, and then those fewest edits away.
func Nearest(name string, known []string, n int) []string {
	distance := func(s string) int {
		if strings.Contains(strings.ToLower(s), strings.ToLower(name)) {
			return 0
		}
		return edits(name, s)
	}
	sorted := slices.Clone(known)
	slices.SortStableFunc(sorted, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	return sorted[:min(n, len(sorted))]
}

// Hint is the end of an error about an unknown name: a known one that is close
// to it, or else a list of them.
func Hint(name string, known []string) string {
	const mostListed = 30
	best, least := "", min(len(name)/3+2, len(name), 5)
	for _, candidate := range known {
		d := edits(name, candidate)
		if len(name) > 2 && strings.HasPrefix(candidate, name) {
			d = min(d, 2)
		}
		if d < least {
			best, least = candidate, d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("; did you mean %q?", best)
	case len(known) == 0 || len(known) > mostListed:
		return ""
	}
	return "; choose from " + strings.Join(known, ", ")
}

// edits is the edit distance, ignoring case. Two swapped letters count as one edit.
func edits(a, b string) int {
	const longest = 200
	a, b = strings.ToLower(a[:min(len(a), longest)]), strings.ToLower(b[:min(len(b), longest)])
	letters := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	d := levenshtein.ComputeDistance(a, b)
	if d == 2 && slices.Equal(letters(a), letters(b)) {
		return 1
	}
	return d
}
