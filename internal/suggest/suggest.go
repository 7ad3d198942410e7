// Package suggest finds what a mistyped name was meant to be.
package suggest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest lists up to n known names that are like name: those that contain it, and
// then those that are near.
func Nearest(name string, known []string, n int) []string {
	contains := func(s string) bool { return strings.Contains(strings.ToLower(s), strings.ToLower(name)) }
	like := slices.DeleteFunc(slices.Clone(known), func(s string) bool { return !contains(s) })
	like = append(like, near(name, slices.DeleteFunc(slices.Clone(known), contains))...)
	return like[:min(n, len(like))]
}

// near lists the known names that a slip may have turned into name, the nearest first.
func near(name string, known []string) []string {
	distances := map[string]int{}
	for _, candidate := range known {
		d, length := edits(name, candidate), max(len(name), len(candidate))
		switch {
		case length <= 3 && d == 1 && len(name) == len(candidate) && !anagrams(name, candidate): // svd is not std
		case d == 0 || length > 2 && d <= min(1+(length-3)/4, 4):
			distances[candidate] = d
		case len(name) > 2 && strings.HasPrefix(candidate, name):
			distances[candidate] = 2
		}
	}
	found := slices.DeleteFunc(slices.Clone(known), func(s string) bool { _, ok := distances[s]; return !ok })
	slices.SortStableFunc(found, func(a, b string) int { return cmp.Compare(distances[a], distances[b]) })
	return found
}

// Hint is the end of an error about an unknown name: a known one that is near
// it, or else a list of them.
func Hint(name string, known []string) string {
	const mostListed = 30
	switch found := near(name, known); {
	case len(found) > 0:
		return fmt.Sprintf("; did you mean %q?", found[0])
	case len(known) == 0 || len(known) > mostListed:
		return ""
	}
	return "; choose from " + strings.Join(known, ", ")
}

// edits is the edit distance, ignoring case. Two swapped letters count as one edit.
func edits(a, b string) int {
	const longest = 200
	a, b = strings.ToLower(a[:min(len(a), longest)]), strings.ToLower(b[:min(len(b), longest)])
	d := levenshtein.ComputeDistance(a, b)
	if d == 2 && anagrams(a, b) {
		return 1
	}
	return d
}

func anagrams(a, b string) bool {
	letters := func(s string) []byte { return slices.Sorted(slices.Values([]byte(strings.ToLower(s)))) }
	return slices.Equal(letters(a), letters(b))
}
