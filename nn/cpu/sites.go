package cpu

import (
	"bytes"
	"slices"
	"unsafe"

	"loupe/nn/cpu/kernel"
	"loupe/nn/graph"
)

// runs calls visit for each contiguous run of v, with the same run of a job's
// unpadded array.
func (w *worker) runs(v *value, r region, array []float32, visit func(inside, outside []float32)) {
	size := v.C
	if v.pixel == v.C {
		size *= v.w
	}
	array = array[(w.first+r.first)*v.Len():]
	for f := range r.n {
		for y := range v.h {
			row := w.at(v, r, y, 0, f*v.frame)
			for x := 0; x < v.w*v.C; x += size {
				visit(row[x/v.C*v.pixel:][:size], array[:size])
				array = array[size:]
			}
		}
	}
}

// copyLines copies the rows of some frames. They are too short for the processor's own copy to get up to speed.
func (w *worker) copyLines(to, from kernel.Operand, frames, rows, line int) {
	w.set.Run(kernel.Copy, &kernel.Call{N: [3]int{frames, rows, 1}, Width: line, X: [4]kernel.Operand{to, from}})
}

func (c *compiler) load(out *value, array func(*graph.Job) []float32) *value {
	return c.emit(&instruction{out: out, run: func(w *worker, r region) {
		if line := out.w * out.C; out.pixel == out.C && line%kernel.Align == 0 {
			from := kernel.Operand{Data: array(w.job)[(w.first+r.first)*out.Len():], Step: [4]int{out.Len(), line}}
			w.copyLines(w.lines(out, out.whole(r.first, r.n)), from, r.n, out.h, line)
			return
		}
		w.runs(out, r, array(w.job), func(inside, outside []float32) { copy(inside, outside) })
	}})
}

// farFloats is the size from which a kept site would leave the cache before it
// is read, so that it is better written straight to memory.
const farFloats = 2 << 20

func (c *compiler) store(v *value, array func(*graph.Job) []float32) {
	c.emit(&instruction{reads: []*value{v}, group: c.groupFor(v), run: func(w *worker, r region) {
		dst := array(w.job)
		if len(dst) < farFloats || v.C%kernel.Align != 0 || uintptr(unsafe.Pointer(&dst[0]))%(4*kernel.Align) != 0 {
			w.runs(v, r, dst, func(inside, outside []float32) { copy(outside, inside) })
			return
		}
		w.set.Run(kernel.Evict, &kernel.Call{N: [3]int{r.n, v.h, 1}, Width: v.w * v.C, X: [4]kernel.Operand{
			{Data: dst[(w.first+r.first)*v.Len():], Step: [4]int{v.Len(), v.w * v.C}}, w.lines(v, v.whole(r.first, r.n))}})
	}})
}

// draw has the job draw each frame, and converts its bytes.
func (c *compiler) draw(out *value, id int) *value {
	line := out.w * out.C
	return c.emit(&instruction{out: out, run: func(w *worker, r region) {
		for f := range r.n {
			now, before := slices.Grow(w.pixels[1][:0], out.Len())[:out.Len()], w.pixels[0]
			w.pixels = [2][]byte{now, before}
			w.job.Sites[id].Frames(w.first+r.first+f, now)
			if w.alike && r.first > 0 {
				w.changed[out.id] = difference(now, before, out.w, out.C)
			}
			dst := w.at(out, r, 0, 0, f*out.frame)
			if out.pixel == out.C && line%kernel.Align == 0 {
				w.set.Run(kernel.Unit, &kernel.Call{N: [3]int{1, 1, out.h}, Width: line, X: [4]kernel.Operand{
					{Data: dst, Step: [4]int{2: out.row}}, {Data: kernel.Bytes(now), Step: [4]int{2: line / 4}}}})
				continue
			}
			for i, b := range now {
				dst[i/line*out.row+i%line/out.C*out.pixel+i%out.C] = float32(b) / 255
			}
		}
	}})
}

// difference bounds the pixels in which two frames differ.
func difference(a, b []byte, width, channels int) (changed rect) {
	line := width * channels
	for y := range len(a) / line {
		p, q := a[y*line:][:line], b[y*line:][:line]
		if bytes.Equal(p, q) {
			continue
		}
		left, right := 0, line-1
		for p[left] == q[left] {
			left++
		}
		for p[right] == q[right] {
			right--
		}
		changed = changed.union(rect{y, y + 1, left / channels, right/channels + 1})
	}
	return changed
}
