package nn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/nn/tensor"
)

// Tokens is texts of any mix of lengths.
func Tokens(texts [][]int) Input { return Input{n: len(texts), texts: texts} }

// Past is the keys and values of texts so far.
type Past struct {
	lengths []int
	memory  [][][]float32 // by store and text
}

// NewPast starts so many texts.
func NewPast(texts int) *Past { return &Past{lengths: make([]int, texts)} }

// textRun is a call's options, checked against all of its texts.
type textRun struct {
	*transformer
	RunOptions
	texts          [][]int // nil if the run resumes without them
	all, allEnds   []int   // each text's new tokens, and its tokens with the Past's
	cached, wanted []*op
	edits          map[*op][]textEdit
	funcs          map[*op][]Hook
	given          map[*op]*Tensor
}

// textPass is a run on some of its texts.
type textPass struct {
	*textRun
	first             int
	lengths, ends, at []int // at counts within the new tokens
	starts, blocks    []int // of each text's rows and pairs, and the totals last
	ids, positions    []int // by row
	memory            [][][]float32
	values, raw       [][]float32 // by op: after its hooks, and before
	undo              map[*op][]func(grad []float32)
	weights           Gradients
	differentiable    bool
}

func (m *Model) matchOps(patterns ...string) (ops []*op, _ error) {
	names, err := m.Match(patterns...)
	for _, o := range m.text.ops {
		if o.site != "" && slices.Contains(names, o.site) {
			ops = append(ops, o)
		}
	}
	return ops, err
}

func (m *Model) newTextRun(in Input, o RunOptions) (r *textRun, err error) {
	r = &textRun{transformer: m.text, RunOptions: o, texts: in.texts, edits: map[*op][]textEdit{}, funcs: map[*op][]Hook{}, given: map[*op]*Tensor{}}
	for i, text := range in.texts {
		for _, id := range text {
			if err := tensor.CheckIndex("token", id, r.Vocabulary); err != nil {
				return nil, fmt.Errorf("text %d: %w", i+1, err)
			}
		}
		r.all = append(r.all, len(text))
	}
	for _, name := range slices.Sorted(maps.Keys(o.From)) {
		ops, err := m.matchOps(name)
		if err != nil {
			return nil, err
		}
		x := o.From[name]
		for _, site := range ops {
			r.given[site] = x
		}
		if r.all == nil {
			if r.all = x.Lengths("position"); r.all == nil {
				r.all = slices.Repeat([]int{x.Size("position")}, max(1, x.Size("batch")))
			}
		}
	}
	if len(r.all) == 0 || slices.Min(r.all) == 0 {
		return nil, errors.New("the input is empty: a run needs at least one text, and each a token")
	} else if len(o.At) > 1 && len(o.At) != len(r.all) || o.Past != nil && len(o.Past.lengths) != len(r.all) {
		return nil, fmt.Errorf("there are %d texts, but another number of positions or pasts", len(r.all))
	}
	r.allEnds = slices.Clone(r.all)
	for i, n := range r.all {
		if o.Past != nil {
			r.allEnds[i] += o.Past.lengths[i]
		}
		if r.allEnds[i] > r.Context {
			return nil, fmt.Errorf("text %d has %d tokens, and the model's context is %d", i+1, r.allEnds[i], r.Context)
		} else if len(o.At) > 0 && (r.pick(i) < 0 || r.pick(i) >= n) {
			return nil, fmt.Errorf("position %d is out of range in text %d, which has %d tokens", o.At[i%len(o.At)], i+1, r.allEnds[i])
		}
	}
	if r.cached, err = m.matchOps(o.Cache...); err != nil {
		return nil, err
	}
	if r.wanted = slices.Clone(r.cached); !o.NoOutputs {
		r.wanted = append(r.wanted, r.logits())
	}
	return r, r.attach(m, slices.Concat(m.hooks, o.Hooks))
}

func (t *transformer) logits() *op { return t.ops[len(t.ops)-1] }

func (r *textRun) pick(text int) int {
	at := r.At[text%len(r.At)]
	if at < 0 {
		return at + r.all[text]
	}
	return at - r.allEnds[text] + r.all[text]
}

func (r *textRun) attach(m *Model, hooks []Hook) error {
	for _, h := range hooks {
		ops, err := m.matchOps(h.Site)
		if err != nil {
			return err
		}
		for _, o := range ops {
			if h.Edit == nil {
				r.funcs[o] = append(slices.Clip(r.funcs[o]), h)
				continue
			}
			e, err := r.fit(h.Edit, o)
			if err != nil {
				return fmt.Errorf("the edit at %s: %w", o.site, err)
			}
			r.edits[o] = append(slices.Clip(r.edits[o]), e)
		}
	}
	return nil
}

func (r *textRun) pass(first, end int) *textPass {
	p := &textPass{textRun: r, first: first, lengths: r.all[first:end], ends: r.allEnds[first:end], starts: []int{0}, blocks: []int{0},
		values: make([][]float32, len(r.ops)), raw: make([][]float32, len(r.ops)), undo: map[*op][]func([]float32){}}
	for i, n := range p.lengths {
		p.starts, p.blocks = append(p.starts, p.starts[i]+n), append(p.blocks, p.blocks[i]+n*p.ends[i])
		for k := range n {
			p.positions = append(p.positions, p.ends[i]-n+k)
		}
		if r.texts != nil {
			p.ids = append(p.ids, r.texts[first+i]...)
		}
		if len(r.At) > 0 {
			p.at = append(p.at, r.pick(first+i))
		}
	}
	return p
}

// span is where a text's values start in an op's, or with the number of texts, how many there are.
func (p *textPass) span(o *op, text int) int {
	switch {
	case o.paired:
		return p.blocks[text] * o.heads
	case o.id >= p.firstPicked && p.at != nil:
		return text * o.row()
	}
	return p.starts[text] * o.row()
}

// plan says for each op the last that needs it, or -1. Wanted ones outlast all.
func (p *textPass) plan(wanted []*op) []int {
	last := slices.Repeat([]int{-1}, len(p.ops))
	for _, o := range slices.Backward(p.ops) {
		if slices.Contains(wanted, o) {
			last[o.id] = len(p.ops)
		} else if p.funcs[o] != nil || o.store > 0 && p.Past != nil {
			last[o.id] = max(last[o.id], o.id)
		}
		for i := 0; last[o.id] >= 0 && p.given[o] == nil && p.values[o.id] == nil && i < len(o.in); i++ {
			last[o.in[i].id] = max(last[o.in[i].id], o.id)
		}
	}
	return last
}

// advance computes, among the ops before end, what wanted needs and is not there yet.
func (p *textPass) advance(ctx context.Context, wanted []*op, end int) error {
	last, held, most := p.plan(wanted), 0.0, 0.0
	for _, o := range p.ops {
		if size := float64(p.span(o, len(p.lengths))); last[o.id] == len(p.ops) || last[o.id] >= 0 && p.differentiable {
			held += size
		} else if last[o.id] >= 0 {
			most = max(most, size)
		}
	}
	if err := tensor.Fits(2*held + 3*most); err != nil {
		return fmt.Errorf("a run on %d tokens %w", len(p.positions), err)
	}
	if p.Past != nil {
		for len(p.Past.memory) < p.stores {
			p.Past.memory = append(p.Past.memory, make([][]float32, len(p.lengths)))
		}
		p.memory = make([][][]float32, p.stores)
	}
	for _, o := range p.ops[:end] {
		if last[o.id] < 0 || p.values[o.id] != nil {
			continue
		} else if err := ctx.Err(); err != nil {
			return err
		} else if err := p.compute(o); err != nil {
			return err
		}
		for _, in := range append(slices.Clip(o.in), o) {
			if last[in.id] == o.id && !p.differentiable {
				p.values[in.id] = nil
			}
		}
	}
	if p.Past != nil {
		p.Past.memory, p.Past.lengths = p.memory, p.ends
	}
	return nil
}

func (p *textPass) inputs(o *op, of [][]float32) (in [][]float32) {
	for _, x := range o.in {
		in = append(in, of[x.id])
	}
	return in
}

func (p *textPass) compute(o *op) (err error) {
	var x []float32
	switch given := p.given[o]; {
	case given != nil:
		if given.Size("batch") == len(p.all) {
			given = must(given.Slice("batch", p.first, p.first+len(p.lengths)))
		}
		if x, err = p.unwrap(o, given, false); err != nil {
			return err
		}
	case o.in == nil && p.texts == nil:
		return fmt.Errorf("the run needs its texts, since a path from %s goes around the sites given", o.site)
	default:
		x = tensor.Alloc(p.span(o, len(p.lengths)))
		o.forward(p, x, p.inputs(o, p.values))
	}
	if p.differentiable {
		if p.raw[o.id] = x; p.edits[o] != nil {
			x = slices.Clone(x)
		}
	}
	for _, e := range p.edits[o] {
		p.undo[o] = append(p.undo[o], p.edit(e, o, x))
	}
	for _, h := range p.funcs[o] {
		y, err := h.Func(o.site, p.wrap(o, x, false))
		if err == nil && y != nil {
			x, err = p.unwrap(o, y, false)
		}
		if err != nil {
			return fmt.Errorf("the hook at %s: %w", o.site, err)
		}
	}
	for text := 0; o.store > 0 && p.Past != nil && text < len(p.lengths); text++ {
		p.memory[o.store-1] = append(p.memory[o.store-1], append(p.Past.memory[o.store-1][text], x[p.span(o, text):p.span(o, text+1)]...))
	}
	p.values[o.id] = x
	return nil
}

// view is one text's part of an op's values. As a result, it is cut down to the position asked for.
func (p *textPass) view(o *op, x []float32, text int, result bool) *Tensor {
	site := o.described(p.lengths[text])
	if o.paired {
		site.Shape[2] = p.ends[text]
	} else if o == p.logits() {
		site.Axes[1] = "token"
	}
	picked := p.at != nil && o.id >= p.firstPicked
	if picked {
		site.Axes, site.Shape = site.Axes[1:], site.Shape[1:]
	}
	t := must(tensor.From(x[p.span(o, text):p.span(o, text+1)], site.Axes, site.Shape))
	if result && p.at != nil && !picked {
		return must(t.Select(map[bool]string{false: "position", true: "query"}[o.paired], p.at[text]))
	}
	return t
}

func (p *textPass) wrap(o *op, x []float32, result bool) *Tensor {
	one := p.view(o, x, 0, result)
	if result && p.Packed && p.at == nil && !o.paired {
		return must(tensor.From(x, append([]string{"row"}, one.Axes()[1:]...), append([]int{len(p.positions)}, one.Shape()[1:]...)))
	} else if one.Len()*len(p.lengths) == len(x) && (slices.Min(p.lengths) == slices.Max(p.lengths) && slices.Min(p.ends) == slices.Max(p.ends) || o == p.logits() && p.at != nil) {
		return must(tensor.From(x, append([]string{"batch"}, one.Axes()...), append([]int{len(p.lengths)}, one.Shape()...)))
	}
	parts := make([]*Tensor, len(p.lengths))
	for text := range parts {
		parts[text] = p.view(o, x, text, result)
	}
	return must(tensor.Stack("batch", parts))
}

// unwrap is the inverse of wrap, into new memory.
func (p *textPass) unwrap(o *op, t *Tensor, result bool) ([]float32, error) {
	x := tensor.Alloc(p.span(o, len(p.lengths)))
	if t.Size("row") == len(p.positions) && t.Len() == len(x) && t.Axes()[0] == "row" {
		copy(x, t.Floats())
		return x, nil
	}
	for text := range p.lengths {
		into, part, err := p.view(o, x, text, result), t, error(nil)
		if t.Size("batch") == len(p.lengths) {
			part = must(t.Select("batch", text))
		} else if len(p.lengths) > 1 {
			err = errEmpty
		}
		for _, axis := range tensor.TextAxes { // padding that has lost its mark
			if n := into.Size(axis); err == nil && n > 0 && !t.IsRagged() && part.Size(axis) == slices.Max(p.lengths) {
				part, err = part.Slice(axis, 0, n)
			}
		}
		if err == nil {
			part, err = part.Permute(into.Axes()...)
		}
		if err != nil || !slices.Equal(part.Shape(), into.Shape()) {
			return nil, fmt.Errorf("%s has shape %s, but got a tensor of shape %s", o.site, p.wrap(o, x, result).Describe(), t.Describe())
		}
		data, strides := into.Strided(into.Axes()[0])
		for i, row := range slices.Collect(slices.Chunk(part.Floats(), part.Len()/part.Shape()[0])) {
			copy(data[i*strides[0]:], row)
		}
	}
	return x, nil
}

func (p *textPass) result() *Result {
	r := &Result{Cache: map[string]*Tensor{}, Lengths: p.lengths}
	for _, o := range p.cached {
		r.Cache[o.site] = p.wrap(o, p.values[o.id], true)
	}
	if !p.NoOutputs {
		r.Logits = p.wrap(p.logits(), p.values[p.logits().id], true)
	}
	return r
}

func (m *Model) runTexts(ctx context.Context, in Input, o RunOptions) (*Result, error) {
	r, err := m.newTextRun(in, o)
	if err != nil {
		return nil, err
	}
	p := r.pass(0, len(r.all))
	if err := p.advance(ctx, r.wanted, len(r.ops)); err != nil {
		return nil, err
	}
	return p.result(), nil
}

func (m *Model) streamTexts(ctx context.Context, in Input, o RunOptions, visit func(first int, r *Result) error) error {
	const chunk = 512 // tokens
	r, err := m.newTextRun(in, o)
	for first, end := 0, 0; err == nil && first < len(r.all); first = end {
		for tokens := 0; end < len(r.all) && (tokens < chunk || o.Past != nil); end++ {
			tokens += r.all[end]
		}
		p := r.pass(first, end)
		if err = p.advance(ctx, r.wanted, len(r.ops)); err == nil {
			err = visit(first, p.result())
		}
	}
	return err
}

func (m *Model) sweepTexts(ctx context.Context, in Input, o RunOptions, variants [][]Hook, progress func(float64)) ([]*Result, error) {
	base, err := m.newTextRun(in, o)
	if err != nil || len(variants) == 0 {
		return nil, err
	} else if o.Past != nil {
		return nil, errors.New("a sweep cannot continue a past")
	}
	runs, fork, prefix, kept := make([]textRun, len(variants)), len(base.ops), base.pass(0, len(base.all)), 0.0
	wanted := slices.Clone(base.wanted)
	for i, hooks := range variants {
		runs[i] = *base
		runs[i].edits, runs[i].funcs = maps.Clone(base.edits), maps.Clone(base.funcs)
		if err := runs[i].attach(m, hooks); err != nil {
			return nil, err
		}
		for _, site := range base.ops {
			if len(runs[i].edits[site])+len(runs[i].funcs[site]) > len(base.edits[site])+len(base.funcs[site]) {
				fork = min(fork, site.id)
			}
		}
	}
	for _, site := range base.wanted {
		kept += float64(prefix.span(site, len(base.all)) * len(variants))
	}
	if err := tensor.Fits(kept); err != nil {
		return nil, fmt.Errorf("a sweep of %d variants %w", len(variants), err)
	} else if err := prefix.advance(ctx, wanted, fork); err != nil {
		return nil, err
	}
	results := make([]*Result, len(runs))
	for i := range runs {
		maps.DeleteFunc(runs[i].funcs, func(site *op, _ []Hook) bool { return site.id < fork })
		p := runs[i].pass(0, len(base.all))
		copy(p.values, prefix.values)
		if err := p.advance(ctx, wanted, len(p.ops)); err != nil {
			return nil, err
		}
		if results[i] = p.result(); progress != nil {
			progress(float64(i+1) / float64(len(runs)))
		}
	}
	return results, nil
}
