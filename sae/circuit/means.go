package circuit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// means holds a site's mean vector, features and error, with a row for each position.
// Later positions share the last row.
type means struct {
	x, features, errors nn.Matrix
	counts              []int
}

// average gives the means at each of the set's sites from the first named on. Unless they
// are by position, a text's first token has one row and all later ones another.
func average(ctx context.Context, s *sae.Set, examples []sae.Example, first int, byPosition bool) ([]*means, error) {
	r, err := newReader(s, examples)
	if err != nil {
		return nil, err
	}
	all, batches := make([]*means, len(s.SAEs)), r.batches()
	for i := first; i < len(all); i++ {
		a, positions := s.SAEs[i], 2
		if byPosition {
			positions = batches[0].starts(a.Site)[1]
		}
		if err := tensor.Fits(float64(positions) * float64(a.Features()) * float64(len(all))); err != nil {
			return nil, fmt.Errorf("the features' means at %d positions %w", positions, err)
		}
		all[i] = &means{x: nn.NewMatrix(positions, a.Width()), features: nn.NewMatrix(positions, a.Features()), counts: make([]int, positions)}
	}
	for _, b := range batches {
		x, err := b.read(ctx, examples, s.Sites()[first:])
		if err != nil {
			return nil, err
		}
		for i, a := range s.SAEs[first:] {
			all[first+i].add(x[a.Site], a.Encode(x[a.Site]), b.starts(a.Site))
		}
	}
	for i, m := range all[first:] {
		if slices.Contains(m.counts, 0) {
			return nil, errors.New("means need a text of at least two tokens")
		}
		m.finish(s.SAEs[first+i])
	}
	return all, nil
}

func (m *means) add(x nn.Matrix, code *sae.Code, starts []int) {
	for k, first := range starts[:len(starts)-1] {
		for row := first; row < starts[k+1]; row++ {
			at := min(row-first, m.x.Rows-1)
			vec.Blend(m.x.Row(at), 1, m.x.Row(at), 1, x.Row(row))
			for _, e := range code.Row(row) {
				m.features.Row(at)[e.Index] += code.Scale(row) * e.Value
			}
			m.counts[at]++
		}
	}
}

func (m *means) finish(s *sae.SAE) {
	for at, count := range m.counts {
		vec.Scale(m.x.Row(at), 1/float32(count))
		vec.Scale(m.features.Row(at), 1/float32(count))
	}
	m.errors = m.x.Clone()
	nn.MatMulAdd(m.errors, -1, m.features, s.Decoder)
}

// ablate sets the nodes listed to their means, or with inside false, all the others.
func (m *means) ablate(s *sae.SAE, x nn.Matrix, starts []int, nodes []sae.Node, inside, spareFirst bool) nn.Matrix {
	// Only the rows that have a listed node are encoded.
	byPosition, inCode := map[int][]sae.Node{}, make([]int, x.Rows)
	var encoded []int
	for k, first := range starts[:len(starts)-1] {
		for row := first; row < starts[k+1]; row++ {
			position := row - first
			if _, known := byPosition[position]; !known {
				byPosition[position] = slices.DeleteFunc(slices.Clone(nodes), func(n sae.Node) bool {
					return n.Position != sae.Everywhere && n.Position != position || spareFirst && position == 0
				})
			}
			if len(byPosition[position]) > 0 && s.Kind != sae.Identity {
				inCode[row], encoded = len(encoded), append(encoded, row)
			}
		}
	}
	out, code := nn.NewMatrix(x.Rows, x.Cols), &sae.Code{}
	if encoded != nil {
		code = s.Encode(vec.PickRows(x, encoded))
	}
	nn.Parallel(len(starts)-1, func(k int) {
		for row := starts[k]; row < starts[k+1]; row++ {
			position, sum := row-starts[k], out.Row(row) // of the listed nodes, less their means
			if spareFirst && position == 0 {
				copy(sum, x.Row(row))
				continue
			}
			at, i := min(position, m.x.Rows-1), inCode[row]
			for _, n := range byPosition[position] {
				switch {
				case s.Kind == sae.Identity && n.Feature == sae.ErrorNode:
				case s.Kind == sae.Identity:
					sum[n.Feature] += x.At(row, n.Feature) - m.features.At(at, n.Feature)
				case n.Feature != sae.ErrorNode:
					vec.Blend(sum, 1, sum, code.Scale(i)*code.At(i, n.Feature)-m.features.At(at, n.Feature), s.Direction(n.Feature))
				default:
					vec.Blend(sum, 1, sum, 1, x.Row(row))
					vec.Blend(sum, 1, sum, -1, m.errors.Row(at))
					for _, e := range code.Row(i) {
						vec.Blend(sum, 1, sum, -code.Scale(i)*e.Value, s.Direction(int(e.Index)))
					}
				}
			}
			if inside {
				vec.Blend(sum, -1, sum, 1, x.Row(row))
			} else {
				vec.Blend(sum, 1, sum, 1, m.x.Row(at))
			}
		}
	})
	return out
}
