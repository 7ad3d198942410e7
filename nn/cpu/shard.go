package cpu

import (
	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// shard is the memory in which a program runs a few examples.
type shard struct {
	*program
	buffers [][]float32
	workers []*worker
	// pixels holds the frame just drawn, and the one before.
	pixels [2][]byte
	// changed is, for each value, the part that differs from the last frame's.
	changed []rect

	job      *graph.Job
	tally    *tally
	index    int // among the shards of its wave
	first, n int // among the examples of its job
}

// worker is one thread's view of a shard.
type worker struct {
	*shard
	scratch
	points scratch // for a product's B, if that is made on the way
	terms  []kernel.Term
}

func newShard(p *program) *shard {
	s := &shard{program: p, buffers: p.newBuffers(), changed: make([]rect, len(p.values))}
	s.workers = []*worker{{shard: s}}
	return s
}

// at is the memory of v from a place in the frame that r starts with.
func (s *shard) at(v *value, r region, y, x, channel int) []float32 {
	offset := v.origin + y*v.row + x*v.pixel + channel
	if !v.local {
		offset += r.first * v.frame
	}
	return s.buffers[v.buffer][offset:]
}

// lines is the operand that steps over the frames, rows and pixels of v from
// the corner of r. It is empty if v is nil.
func (s *shard) lines(v *value, r region) kernel.Operand {
	if v == nil {
		return kernel.Operand{}
	}
	return kernel.Operand{Data: s.at(v, r, r.y0, r.x0, r.c0), Row: v.row, Col: v.pixel, Step: [4]int{v.frame, v.row, v.pixel}}
}

// run runs the program. If shared is set, all threads work on each instruction that can be split.
func (s *shard) run(shared bool) {
	shared = shared && parallel.Threads() > 1
	for i, st := range s.stages {
		for first := 0; first < s.n; first += st.group {
			n := min(st.group, s.n-first)
			for code := st.code; len(code) > 0; {
				in, done := code[0], 1
				switch {
				case s.alike && i == 0 && st.group == 1 && first > 0:
					s.update(in, in.whole(first, n))
				case shared && in.split != unsplit:
					for done < len(code) && code[done].split != unsplit {
						done++
					}
					s.share(code[:done], first, n)
				default:
					in.run(s.workers[0], in.whole(first, n))
				}
				code = code[done:]
			}
		}
	}
}

func (in *instruction) whole(first, n int) region {
	if in.out == nil {
		return region{first: first, n: n}
	}
	return in.out.whole(first, n)
}

// update recomputes the part of a result that differs from the last frame's.
func (s *shard) update(in *instruction, r region) {
	if in.reach == nil {
		if in.out != nil {
			s.changed[in.out.id] = r.rect
		}
		in.run(s.workers[0], r)
		return
	}
	var changed rect
	for i, v := range in.reads {
		if v != nil && i == 0 && !s.changed[v.id].empty() {
			changed = in.reach(s.changed[v.id])
		} else if v != nil {
			changed = changed.union(s.changed[v.id])
		}
	}
	r.rect = changed.intersect(r.rect)
	s.changed[in.out.id] = r.rect
	if out := in.out; !out.local {
		frames := s.buffers[out.buffer][(r.first-1)*out.frame:]
		copy(frames[out.frame:], frames[:out.frame])
	}
	if !r.empty() {
		in.run(s.workers[0], r)
	}
}

// maxSharers bounds the threads on one instruction: beyond it, they would spend
// longer passing a layer's results around than computing them.
const maxSharers = 8

func (s *shard) share(code []*instruction, first, n int) {
	threads := min(parallel.Free(), maxSharers)
	for len(s.workers) < threads {
		s.workers = append(s.workers, &worker{shard: s})
	}
	if _, _, parts := s.cut(code[0], threads); len(code) == 1 {
		threads = min(threads, parts)
	}
	parallel.Steps(len(code), threads, func(step, thread int) {
		in := code[step]
		size, unit, parts := s.cut(in, threads)
		units, part := ceil.Div(size, unit), in.whole(first, n)
		for i := thread; i < parts; i += threads {
			from, to := i*units/parts*unit, min((i+1)*units/parts*unit, size)
			if in.split == byChannels {
				part.c0, part.c1 = from, to
			} else {
				part.y0, part.y1 = from, to
			}
			in.run(s.workers[thread], part)
		}
	})
}

// cut divides the size rows or channels of an instruction into parts, each a multiple of unit.
func (s *shard) cut(in *instruction, threads int) (size, unit, parts int) {
	size, unit, parts = in.out.h, kernel.TileSide, threads
	if in.split == byChannels {
		// A part is whole panels of the packed weights, or lies within one.
		tile, _ := s.set.TileFor(in.out.pixel)
		for size, unit = in.out.pixel, tile.Cols; size/unit < parts && unit > kernel.Align; {
			unit /= 2
		}
		if unit < tile.Cols {
			parts = size / unit
		}
	}
	return size, unit, min(parts, ceil.Div(size, unit))
}
