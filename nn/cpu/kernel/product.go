package kernel

import (
	"cmp"
	"fmt"

	"loupe/internal/ceil"
)

// Product is a batch of matrix products, C = A B + Add.
//
// A is M x K, with any strides. B is K x N, and B.Row is the stride of k. B, C
// and Add have contiguous rows; Add may be absent, be C, or have a Row of 0 to
// act as a bias.
// Step[0] of each operand is the stride between the products of the batch.
type Product struct {
	M, N, K      int
	A, B, C, Add Operand
	// Panel, if set, says that B is cut into panels of that many columns, which
	// lie B.Col apart. It is the Cols of one of the set's Tiles.
	Panel int
	// Batch is the number of products; 0 means 1.
	Batch int
	// Segments splits the sum into that many runs of K terms, which lie
	// Step[1] apart in A and in B; 0 means 1.
	Segments int
	// Ahead says that B is in panels and not in cache. While each is multiplied, as
	// much is fetched from so many floats past its start.
	Ahead int
	// Next is memory that later work needs. It is fetched a little at a time, while the multipliers are busy.
	Next []float32
	// Format is B's.
	Format Format
}

// EvenRows is the least M, not below m, that Multiply covers efficiently in a
// single pass over B.
func (s Set) EvenRows(m, n int) int {
	tile, _ := s.TileFor(n)
	rows := blockRows(m, tile)
	return (m + rows - 1) / rows * rows
}

// blockRows picks the height of the blocks that cover m rows: one that divides
// m if there is one large enough to keep the multipliers busy.
func blockRows(m int, tile Tile) int {
	if m <= tile.Rows {
		return m
	}
	least := tile.Rows * 2 / 3
	if tile.Rows <= 6 && tile.Cols == Align {
		least = tile.Rows - 1
	}
	for rows := tile.Rows; rows >= least; rows-- {
		if m%rows == 0 {
			return rows
		}
	}
	blocks := (m + tile.Rows - 1) / tile.Rows
	return (m + blocks - 1) / blocks
}

// Multiply computes p. Each element is summed in the order of k, so it does
// not depend on which other rows and columns are computed with it.
func (s Set) Multiply(p *Product) {
	if p.M <= 0 || p.N <= 0 {
		return
	}
	if p.N%Align != 0 || p.K <= 0 {
		panic(fmt.Sprintf("kernel: product of %d columns and %d terms", p.N, p.K))
	}
	tile, first := s.TileFor(cmp.Or(p.Panel, p.N))
	rows := blockRows(p.M, tile)
	whole := p.M / rows
	s.blocks(p, first, 0, whole, rows, tile.Cols)
	if rest := p.M - whole*rows; rest > 0 {
		s.blocks(p, first, whole*rows, 1, rest, tile.Cols)
	}
}

// Skip moves the operands past the first n products of the batch.
func (p *Product) Skip(n int) {
	for _, x := range [...]*Operand{&p.A, &p.B, &p.C, &p.Add} {
		x.Data = x.Data[n*x.Step[0]:]
	}
}

// blocks computes n blocks of the given height, from row top down.
func (s Set) blocks(p *Product, first, top, n, rows, cols int) {
	c := Call{N: [3]int{max(p.Batch, 1), p.N / cols, n}, Width: p.K / p.Format.Terms(), Segments: max(p.Segments, 1)}
	panel := cols
	if p.Panel != 0 {
		panel = p.B.Col
	}
	c.X[0] = Operand{Data: p.C.Data[top*p.C.Row:], Row: p.C.Row, Step: [4]int{p.C.Step[0], cols, rows * p.C.Row}}
	c.X[1] = Operand{Data: p.A.Data[top*p.A.Row:], Row: p.A.Row, Col: p.A.Col, Step: [4]int{p.A.Step[0], 0, rows * p.A.Row, p.A.Step[1]}}
	c.X[2] = Operand{Data: p.B.Data, Row: p.B.Row, Step: [4]int{p.B.Step[0], panel, 0, p.B.Step[1]}}
	c.check(0, (rows-1)*p.C.Row+cols)
	terms := p.K // of A
	if p.Format == BothBFloat16 {
		terms /= 2
	}
	c.check(1, (rows-1)*p.A.Row+(terms-1)*p.A.Col+(c.Segments-1)*p.A.Step[1]+1)
	c.check(2, (c.Width-1)*p.B.Row+(c.Segments-1)*p.B.Step[1]+cols)
	if p.Add.Data != nil {
		c.X[3] = Operand{Data: p.Add.Data[top*p.Add.Row:], Row: p.Add.Row, Step: [4]int{p.Add.Step[0], cols, rows * p.Add.Row}}
		c.check(3, (rows-1)*p.Add.Row+cols)
	}
	c.Gaps = [2]int{p.A.Step[1] - terms*p.A.Col, p.B.Step[1] - c.Width*p.B.Row}
	if p.Ahead != 0 {
		c.Ahead, c.AheadStep = 4*p.Ahead, (4*p.B.Row+n-1)/n
	}
	if len(p.Next) > 0 && top == 0 {
		c.Next[0], c.NextLines = &p.Next[0], ceil.Div(len(p.Next), Align*c.N[0]*c.N[1]*c.N[2])
	}
	switch narrow, ok := s.narrowKernel(p.Format, rows, &c); {
	case ok:
		s.special(narrow, &c)
	case p.Format != Float32:
		s.halfProduct(p.Format, rows, cols, &c)
	case s == Go:
		twinProduct(&c, rows)
	default:
		vector(s, first+rows, &c)
	}
}
