package nn

import (
	"math"
	"slices"

	"loupe/nn/cpu"
)

// exp is within 2e-7 of e^x, relative, and is 0 below -87.
func exp(x float32) float32 {
	if x < -87 {
		return 0
	}
	if x > 88 {
		x = 88
	}
	n := int32(x*math.Log2E+127.5) - 127
	r := x - float32(n)*0.693359375 + float32(n)*2.12194440e-4
	return (1 + r + r*r*(1./2+r*(1./6+r*(1./24+r*(1./120+r*(1./720+r*(1./5040))))))) * math.Float32frombits(uint32(n+127)<<23)
}

func largest(row []float32) float32 {
	top := row[0]
	for _, v := range row {
		if v > top {
			top = v
		}
	}
	return top
}

// LogSumExp is the logarithm of the sum of a row's exponentials.
func LogSumExp(row []float32) float32 {
	top, sum := largest(row), 0.0
	for _, v := range row {
		sum += float64(exp(v - top))
	}
	return top + float32(math.Log(sum))
}

// Softmax writes a row's probabilities to dst, which may be row. A row that is all -Inf gives zeros.
func Softmax(dst, row []float32) {
	top, sum := max(largest(row), -math.MaxFloat32), 0.0
	for i, v := range row {
		dst[i] = exp(v - top)
		sum += float64(dst[i])
	}
	for i, share := 0, float32(1/max(sum, 1)); i < len(row); i++ {
		dst[i] *= share
	}
}

// curve gives a function's value and slope.
type curve func(x float32) (y, slope float32)

func geluTanh(x float32) (y, slope float32) {
	const a, b = 1.5957691216, 0.0713548163
	s := 1 / (1 + exp(-x*(a+b*x*x)))
	return x * s, s + x*s*(1-s)*(a+3*b*x*x)
}

var activations = map[string]curve{
	"gelu_new": geluTanh, "gelu_pytorch_tanh": geluTanh, "gelu_fast": geluTanh,
	"gelu": func(x float32) (y, slope float32) {
		below := float32(0.5 + 0.5*math.Erf(float64(x)/math.Sqrt2))
		return x * below, below + x*exp(-x*x/2)*0.3989422804
	},
	"silu": func(x float32) (y, slope float32) {
		s := 1 / (1 + exp(-x))
		return x * s, s + x*s*(1-s)
	},
	"relu": func(x float32) (y, slope float32) {
		if x > 0 {
			slope = 1
		}
		return max(x, 0), slope
	},
}

func softCap(most float64) curve {
	return func(x float32) (y, slope float32) {
		t := math.Tanh(float64(x) / most)
		return float32(most * t), float32(1 - t*t)
	}
}

// eachRow calls visit, on all threads, with the number of each row of values and where it starts.
func eachRow(values []float32, width int, visit func(row, at int)) {
	rows, step := len(values)/width, max(1, 8192/width)
	Parallel((rows+step-1)/step, func(i int) {
		for row := i * step; row < min(rows, (i+1)*step); row++ {
			visit(row, row*width)
		}
	})
}

func addTo(dst, x []float32, by float32) {
	for i, v := range x {
		dst[i] += by * v
	}
}

func rowsOf(values []float32, width int) Matrix { return MatrixOf(values, len(values)/width, width) }

func (t *transformer) lookup(table *Param, scale float32, indices func(*textPass) []int) *op {
	w := t.Width
	return t.add(op{width: w,
		forward: func(p *textPass, out []float32, _ [][]float32) {
			for row, id := range indices(p) {
				addTo(out[row*w:], table.Data[id*w:][:w], scale)
			}
		},
		backward: func(p *textPass, grad, _ []float32, _, _ [][]float32) {
			for row := 0; p.weights != nil && row < len(indices(p)); row++ {
				addTo(p.weights[table.ID][indices(p)[row]*w:], grad[row*w:][:w], scale)
			}
		}})
}

func (t *transformer) sum(terms ...*op) *op {
	return t.add(op{in: terms, width: t.Width,
		forward: func(_ *textPass, out []float32, in [][]float32) {
			for _, x := range in {
				addTo(out, x, 1)
			}
		},
		backward: func(_ *textPass, grad, _ []float32, _, into [][]float32) {
			for _, g := range into {
				addTo(g, grad, 1)
			}
		}})
}

func (t *transformer) times(a, b *op) *op {
	return t.add(op{in: []*op{a, b}, width: a.width,
		forward: func(_ *textPass, out []float32, in [][]float32) {
			for i := range out {
				out[i] = in[0][i] * in[1][i]
			}
		},
		backward: func(_ *textPass, grad, _ []float32, in, into [][]float32) {
			for i, g := range grad {
				into[0][i], into[1][i] = into[0][i]+g*in[1][i], into[1][i]+g*in[0][i]
			}
		}})
}

func (t *transformer) apply(x *op, f curve) *op {
	w := x.width
	return t.add(op{in: []*op{x}, width: w,
		forward: func(_ *textPass, out []float32, in [][]float32) {
			eachRow(out, w, func(_, at int) {
				for i, v := range in[0][at : at+w] {
					out[at+i], _ = f(v)
				}
			})
		},
		backward: func(_ *textPass, grad, _ []float32, in, into [][]float32) {
			eachRow(grad, w, func(_, at int) {
				for i := at; i < at+w; i++ {
					_, slope := f(in[0][i])
					into[0][i] += slope * grad[i]
				}
			})
		}})
}

// product is x Wᵀ + b, for a weight of out by in, or else of in by out.
func (t *transformer) product(x *op, weight, bias *Param, inByOut bool) *op {
	matrix := func(data []float32) Matrix {
		if inByOut {
			return rowsOf(data, weight.Shape[1])
		}
		return rowsOf(data, weight.Shape[1]).T()
	}
	from, w := x.row(), weight.Shape[0]*weight.Shape[1]/x.row()
	return t.add(op{in: []*op{x}, width: w,
		forward: func(_ *textPass, out []float32, in [][]float32) {
			if cpu.MatMul(rowsOf(out, w), rowsOf(in[0], from), matrix(weight.Data)); bias != nil {
				eachRow(out, w, func(_, at int) { addTo(out[at:], bias.Data, 1) })
			}
		},
		backward: func(p *textPass, grad, _ []float32, in, into [][]float32) {
			if cpu.MatMulAdd(rowsOf(into[0], from), 1, rowsOf(grad, w), matrix(weight.Data).T()); p.weights == nil {
				return
			}
			cpu.MatMulAdd(matrix(p.weights[weight.ID]), 1, rowsOf(in[0], from).T(), rowsOf(grad, w))
			for at := 0; bias != nil && at < len(grad); at += w {
				addTo(p.weights[bias.ID], grad[at:at+w], 1)
			}
		}})
}

// moved makes an op whose values are runs, of one size, of those of x.
func (t *transformer) moved(x *op, width, size int, source func(p *textPass, run int) int) *op {
	return t.add(op{in: []*op{x}, width: width,
		forward: func(p *textPass, out []float32, in [][]float32) {
			eachRow(out, size, func(run, at int) { copy(out[at:at+size], in[0][source(p, run):]) })
		},
		backward: func(p *textPass, grad, _ []float32, _, into [][]float32) {
			eachRow(grad, size, func(run, at int) { addTo(into[0][source(p, run):], grad[at:at+size], 1) })
		}})
}

// part takes one of q, k and v out of their fused product.
func (t *transformer) part(x *op, offset, stride int) *op {
	return t.moved(x, t.Width, t.settings.HeadWidth, func(_ *textPass, run int) int { return run/t.Heads*x.width + offset + run%t.Heads*stride })
}

// picked keeps the rows that logits are wanted for. The ops after it have only those.
func (t *transformer) picked(x *op) *op {
	t.firstPicked = len(t.ops)
	return t.moved(x, x.width, x.width, func(p *textPass, row int) int {
		if p.at != nil {
			row = p.starts[row] + p.at[row]
		}
		return row * x.width
	})
}

func (t *transformer) norm(site, name string, x *op) *op {
	w, centred := t.Width, t.Family == GPT2 || t.Family == NeoX
	centre := func(row []float32) float32 {
		sum := 0.0
		for i := 0; centred && i < w; i++ {
			sum += float64(row[i])
		}
		return float32(sum / float64(w))
	}
	scale := t.add(op{site: site + "hook_scale", in: []*op{x}, width: 1,
		forward: func(_ *textPass, out []float32, in [][]float32) {
			eachRow(in[0], w, func(row, at int) {
				mean, squares := centre(in[0][at:]), 0.0
				for _, v := range in[0][at : at+w] {
					squares += float64((v - mean) * (v - mean))
				}
				out[row] = float32(math.Sqrt(squares/float64(w) + t.settings.Epsilon))
			})
		},
		backward: func(_ *textPass, grad, out []float32, in, into [][]float32) {
			eachRow(in[0], w, func(row, at int) {
				mean := centre(in[0][at:])
				for i := at; i < at+w; i++ {
					into[0][i] += grad[row] * (in[0][i] - mean) / (out[row] * float32(w))
				}
			})
		}})
	unit := t.add(op{site: site + "hook_normalized", in: []*op{x, scale}, width: w,
		forward: func(_ *textPass, out []float32, in [][]float32) {
			eachRow(out, w, func(row, at int) {
				mean, by := centre(in[0][at:]), 1/in[1][row]
				for i, v := range in[0][at : at+w] {
					out[at+i] = (v - mean) * by
				}
			})
		},
		backward: func(_ *textPass, grad, out []float32, in, into [][]float32) {
			eachRow(out, w, func(row, at int) {
				mean := centre(grad[at:])
				for i := at; i < at+w; i++ {
					into[0][i] += (grad[i] - mean) / in[1][row]
					into[1][row] -= grad[i] * out[i] / in[1][row]
				}
			})
		}})
	gain, bias, plus := t.param(name+".weight", w), (*Param)(nil), float32(0)
	if centred {
		bias = t.param(name+".bias", w)
	} else if t.Family == Gemma2 {
		plus = 1
	}
	return t.add(op{in: []*op{unit}, width: w,
		forward: func(_ *textPass, out []float32, in [][]float32) {
			eachRow(out, w, func(_, at int) {
				for i, g := range gain.Data {
					out[at+i] = in[0][at+i] * (plus + g)
				}
				if centred {
					addTo(out[at:], bias.Data, 1)
				}
			})
		},
		backward: func(p *textPass, grad, _ []float32, in, into [][]float32) {
			for at := 0; at < len(grad); at += w {
				for i, g := range grad[at : at+w] {
					if into[0][at+i] += g * (plus + gain.Data[i]); p.weights != nil {
						p.weights[gain.ID][i] += g * in[0][at+i]
					}
				}
				if centred && p.weights != nil {
					addTo(p.weights[bias.ID], grad[at:at+w], 1)
				}
			}
		}})
}

func (t *transformer) rotated(x *op) *op {
	r := t.settings.Rope
	half := int(r.Rotated*float64(x.width)) / 2
	frequencies := make([]float32, half)
	for i := range frequencies {
		f := math.Pow(r.Theta, -float64(i)/float64(half))
		if r.Kind == "llama3" {
			kept := min(1, max(0, (r.Original*f/(2*math.Pi)-r.Low)/(r.High-r.Low)))
			f *= kept + (1-kept)/r.Factor
		}
		frequencies[i] = float32(f)
	}
	turn := func(p *textPass, dst, src []float32, way float32) {
		eachRow(src, x.row(), func(row, at int) {
			for i, f := range frequencies {
				sin64, cos64 := math.Sincos(float64(f * float32(p.positions[row])))
				sin, cos := way*float32(sin64), float32(cos64)
				for a := at + i; a < at+x.row(); a += x.width {
					dst[a], dst[a+half] = dst[a]+src[a]*cos-src[a+half]*sin, dst[a+half]+src[a+half]*cos+src[a]*sin
				}
			}
			for a := at; a < at+x.row(); a += x.width {
				addTo(dst[a+2*half:], src[a+2*half:a+x.width], 1)
			}
		})
	}
	return t.add(op{in: []*op{x}, heads: x.heads, width: x.width,
		forward:  func(p *textPass, out []float32, in [][]float32) { turn(p, out, in[0], 1) },
		backward: func(p *textPass, grad, _ []float32, _, into [][]float32) { turn(p, into[0], grad, -1) }})
}

// headView is one head of one text.
type headView struct {
	*textPass
	text, head int
}

// eachHead keeps the heads that share keys on one thread, since their gradients meet.
func (p *textPass) eachHead(visit func(headView)) {
	groups := p.settings.KVHeads
	Parallel(len(p.lengths)*groups, func(i int) {
		for k := range p.Heads / groups {
			visit(headView{p, i / groups, i%groups*(p.Heads/groups) + k})
		}
	})
}

func (h headView) column(values []float32, heads int) Matrix {
	w, head := h.settings.HeadWidth, h.head*heads/h.Heads
	m := rowsOf(values, heads*w)
	return m.View(0, m.Rows, head*w, (head+1)*w)
}

func (h headView) rows(values []float32, heads int) Matrix {
	w := heads * h.settings.HeadWidth
	return h.column(values[h.starts[h.text]*w:h.starts[h.text+1]*w], heads)
}

// remembered is rows, after those of any Past.
func (h headView) remembered(o *op, values []float32) Matrix {
	if h.memory == nil {
		return h.rows(values, o.heads)
	}
	return h.column(h.memory[o.store-1][h.text], o.heads)
}

func (h headView) pairs(values []float32) Matrix {
	queries, keys := h.lengths[h.text], h.ends[h.text]
	return MatrixOf(values[h.blocks[h.text]*h.Heads+h.head*queries*keys:], queries, keys)
}

func (t *transformer) scores(q, k *op, scale float32, window int) *op {
	limit, hidden := t.settings.ScoreCap, float32(math.Inf(-1))
	return t.add(op{in: []*op{q, k}, heads: t.Heads, paired: true,
		forward: func(p *textPass, out []float32, in [][]float32) {
			p.eachHead(func(h headView) {
				s := h.pairs(out)
				cpu.MatMul(s, h.rows(in[0], q.heads), h.remembered(k, in[1]).T())
				for i := range s.Rows {
					row, query := s.Row(i), s.Cols-s.Rows+i
					for key := range row {
						if row[key] *= scale; key > query || key <= query-window {
							row[key] = hidden
						} else if limit != nil {
							row[key] = float32(*limit * math.Tanh(float64(row[key]) / *limit))
						}
					}
				}
			})
		},
		backward: func(p *textPass, grad, out []float32, in, into [][]float32) {
			grad = slices.Clone(grad)
			for i, s := range out {
				if s == hidden {
					grad[i] = 0
				} else if limit != nil {
					grad[i] *= 1 - s*s/float32(*limit**limit)
				}
			}
			p.eachHead(func(h headView) {
				cpu.MatMulAdd(h.rows(into[0], q.heads), scale, h.pairs(grad), h.rows(in[1], k.heads))
				cpu.MatMulAdd(h.rows(into[1], k.heads), scale, h.pairs(grad).T(), h.rows(in[0], q.heads))
			})
		}})
}

func (t *transformer) softmax(scores *op) *op {
	return t.add(op{in: []*op{scores}, heads: t.Heads, paired: true,
		forward: func(p *textPass, out []float32, in [][]float32) {
			p.eachHead(func(h headView) {
				for i := range p.lengths[h.text] {
					Softmax(h.pairs(out).Row(i), h.pairs(in[0]).Row(i))
				}
			})
		},
		backward: func(p *textPass, grad, out []float32, _, into [][]float32) {
			p.eachHead(func(h headView) {
				for i := range p.lengths[h.text] {
					g, y, dst, dot := h.pairs(grad).Row(i), h.pairs(out).Row(i), h.pairs(into[0]).Row(i), float32(0)
					for k := range g {
						dot += g[k] * y[k]
					}
					for k := range g {
						dst[k] += y[k] * (g[k] - dot)
					}
				}
			})
		}})
}

func (t *transformer) mix(pattern, v *op) *op {
	return t.add(op{in: []*op{pattern, v}, heads: t.Heads, width: v.width,
		forward: func(p *textPass, out []float32, in [][]float32) {
			p.eachHead(func(h headView) { cpu.MatMul(h.rows(out, t.Heads), h.pairs(in[0]), h.remembered(v, in[1])) })
		},
		backward: func(p *textPass, grad, _ []float32, in, into [][]float32) {
			p.eachHead(func(h headView) {
				cpu.MatMulAdd(h.pairs(into[0]), 1, h.rows(grad, t.Heads), h.rows(in[1], v.heads).T())
				cpu.MatMulAdd(h.rows(into[1], v.heads), 1, h.pairs(in[0]).T(), h.rows(grad, t.Heads))
			})
		}})
}
