package split

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCopiesDifferOnlyInCaseSpacingAndAccents(t *testing.T) {
	got := Copies([]string{"Café noir", "cafe noir", " cafe\u0301 \t NOIR\n", "cafénoir"})
	if want := (Groups{0, 1, 0, 3}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestJoinFollowsChainsAndKeepsOtherNumbers(t *testing.T) {
	got := Groups{4, 4, 1, 1, 2, 3}.Join(By([]string{"a", "b", "b", "c", "c", "d"}))
	if want := (Groups{1, 1, 1, 1, 1, 3}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNoKeyIsOnBothSides(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		const n = 60
		families, texts := make([]int, n), make([]int, n)
		for i := range n {
			families[i], texts[i] = rng.IntN(n), rng.IntN(4*n)
		}
		g, rows := By(families).Join(By(texts)), rng.Perm(n)
		var sides [3][2][]int
		sides[0][0], sides[0][1] = g.Share(rows, rng.Perm(n), 0.3)
		sides[1][0], sides[1][1] = g.Every(rows, 3)
		sides[2][0], sides[2][1] = g.Apart(rows[3:], rows[:3]), rows[:3]
		if len(sides[0][1]) < 18 || g.Count(sides[1][1]) != len(g.Members())/3 || len(sides[1][0])+len(sides[1][1]) != n {
			t.Fatalf("the sides are %v", sides)
		}
		for _, side := range sides {
			for _, a := range side[0] {
				if slices.ContainsFunc(side[1], func(b int) bool { return families[a] == families[b] || texts[a] == texts[b] }) {
					t.Fatalf("row %d has a relative in %v", a, side[1])
				}
			}
		}
	}
}
