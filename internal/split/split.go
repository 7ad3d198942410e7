// Package split keeps groups of rows, and copies, on one side of a split into
// training and test rows. Every split of users' data goes through it.
package split

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Groups gives each row the number of its group, which is below the number of rows.
type Groups []int

// By makes a group of the rows that have equal keys, and numbers it by its first row.
func By[K comparable](keys []K) Groups {
	g, first := make(Groups, len(keys)), make(map[K]int, len(keys))
	for row, key := range keys {
		if _, seen := first[key]; !seen {
			first[key] = row
		}
		g[row] = first[key]
	}
	return g
}

// Fold is the form in which texts are compared. Letter case, spacing and the encoding of accents play no part.
func Fold(text string) string {
	return strings.Join(strings.Fields(strings.ToLower(norm.NFC.String(text))), " ")
}

// Copies makes a group of the texts that Fold alike.
func Copies(texts []string) Groups {
	folded := make([]string, len(texts))
	for i, text := range texts {
		folded[i] = Fold(text)
	}
	return By(folded)
}

// Join merges the groups whose rows share a group of other, however long the chain.
// A merged group takes the least of its numbers.
func (g Groups) Join(other Groups) Groups {
	parent := make([]int, len(g))
	for i := range parent {
		parent[i] = i
	}
	root := func(i int) int {
		for parent[i] != i {
			parent[i] = parent[parent[i]]
			i = parent[i]
		}
		return i
	}
	for row, first := range By(other) {
		a, b := root(g[row]), root(g[first])
		parent[max(a, b)] = min(a, b)
	}
	joined := make(Groups, len(g))
	for row, group := range g {
		joined[row] = root(group)
	}
	return joined
}

// Members lists the rows of each group, in the order of their first rows.
func (g Groups) Members() (members [][]int) {
	place := slices.Repeat([]int{-1}, len(g))
	for row, group := range g {
		if place[group] < 0 {
			place[group] = len(members)
			members = append(members, nil)
		}
		members[place[group]] = append(members[place[group]], row)
	}
	return members
}

// Count is how many groups some rows belong to.
func (g Groups) Count(rows []int) int {
	seen := map[int]bool{}
	for _, row := range rows {
		seen[g[row]] = true
	}
	return len(seen)
}

// Apart gives those of rows that share no group with any of others.
func (g Groups) Apart(rows, others []int) []int {
	taken := make([]bool, len(g))
	for _, row := range others {
		taken[g[row]] = true
	}
	return slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return taken[g[row]] })
}

// Share holds out whole groups, in the given order of their numbers, until it has a share of rows.
func (g Groups) Share(rows, order []int, share float64) (train, test []int) {
	sizes, held, total := make([]int, len(g)), make([]bool, len(g)), 0
	for _, row := range rows {
		sizes[g[row]]++
	}
	for _, group := range order {
		if float64(total) < share*float64(len(rows)) {
			held[group] = true
			total += sizes[group]
		}
	}
	return g.divide(rows, held)
}

// Every holds out each n-th group, in the order that rows meets them.
func (g Groups) Every(rows []int, n int) (train, test []int) {
	met, held, count := make([]bool, len(g)), make([]bool, len(g)), 0
	for _, row := range rows {
		if group := g[row]; !met[group] {
			count++
			met[group], held[group] = true, count%n == 0
		}
	}
	return g.divide(rows, held)
}

func (g Groups) divide(rows []int, held []bool) (train, test []int) {
	for _, row := range rows {
		if held[g[row]] {
			test = append(test, row)
		} else {
			train = append(train, row)
		}
	}
	return train, test
}

const (
	// Fewest is how many groups a test needs. With fewer, resamples say nothing of the luck in a score.
	Fewest = 4
	// FewestToSplit is how many a random split needs in all. With fewer, a score is mostly the luck of the draw.
	FewestToSplit = 20
)
