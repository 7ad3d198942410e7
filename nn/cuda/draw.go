//go:build gpu

package cuda

import (
	"math/bits"
	"sync"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// assets numbers the pictures that scenes point to. They are few, and stay on
// the device for good.
type assets struct {
	numbers sync.Map // by their first byte
	mu      sync.Mutex
	data    [][]byte // from number 1 on
	// at has the address of each one uploaded so far. Sessions alone touch it.
	at []ptr
}

func (a *assets) number(data []byte) int32 {
	if len(data) == 0 {
		return 0
	}
	if n, ok := a.numbers.Load(&data[0]); ok {
		return n.(int32)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	n, known := a.numbers.LoadOrStore(&data[0], int32(len(a.data)+1))
	if !known {
		a.data = append(a.data, data)
	}
	return n.(int32)
}

// table uploads the new assets, and gives a buffer of every one's address.
func (a *assets) table(s *session) ptr {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, data := range a.data[len(a.at):] {
		if at := upload(s, data); s.err == nil {
			a.at = append(a.at, at)
			delete(s.held, at)
		}
	}
	return upload(s, append([]ptr{null}, a.at...))
}

// encode appends a scene as kernels/draw.cu reads it.
func (a *assets) encode(words []int32, scene *graph.Scene) []int32 {
	words = append(words, int32(len(scene.Layers)), int32(len(scene.Blits)))
	for _, row := range scene.Open {
		words = append(words, int32(row))
	}
	for _, l := range scene.Layers {
		words = append(words, a.number(l.Pixels), a.number(l.Columns), a.number(l.Rows))
	}
	for _, b := range scene.Blits {
		words = append(words, a.number(tensor.BytesOf(b.Texels)), int32(b.Width), int32(len(b.Texels)/b.Width),
			b.X0, b.Y0, b.X1, b.Y1, b.U, b.UX, b.UY, b.V, b.VX, b.VY)
	}
	return words
}

// lists encodes n scenes, after the place of each. The result is padded to a
// round length, so that other frames make the same tape.
func (a *assets) lists(scenes graph.Scenes, n int) []int32 {
	const piece = 16
	starts, pieces := make([]int32, n), make([][]int32, ceil.Div(n, piece))
	parallel.For(len(pieces), func(p int) {
		scene, words := new(graph.Scene), make([]int32, 0, 512*piece)
		for i := p * piece; i < min(n, (p+1)*piece); i++ {
			*scene = graph.Scene{Layers: scene.Layers[:0], Blits: scene.Blits[:0]}
			scenes(i, scene)
			starts[i], words = int32(len(words)), a.encode(words, scene)
		}
		pieces[p] = words
	})
	size := n
	for p, words := range pieces {
		for i := p * piece; i < min(n, (p+1)*piece); i++ {
			starts[i] += int32(size)
		}
		size += len(words)
	}
	all := append(make([]int32, 0, 1<<bits.Len(uint(size-1))), starts...)
	for _, words := range pieces {
		all = append(all, words...)
	}
	return all[:cap(all)]
}

// draw gives the chunk's frames. Without draw lists, the host draws them.
func (c *chunk) draw(n *graph.Node) ptr {
	use, out := &c.job.Sites[n.ID], c.alloc(c.size(n))
	if use.Scenes != nil && n.Shape.C == 3 {
		var words []int32
		c.outside(func() { words = c.assets.lists(use.Scenes.From(c.first), c.n) })
		lists, table := upload(c.session, words), c.assets.table(c.session)
		c.launch("draw", grid{x: ceil.Div(n.Shape.H*n.Shape.W, threads), y: c.n}, out, lists, table, n.Shape.H, n.Shape.W)
		c.free(lists, table)
		return out
	}
	pixels, size := make([]byte, c.size(n)), n.Shape.Len()
	c.outside(func() { parallel.For(c.n, func(i int) { use.Frames(c.first+i, pixels[i*size:][:size]) }) })
	bytes := upload(c.session, pixels)
	c.launch("from_bytes", each(len(pixels)), out, bytes, len(pixels))
	c.free(bytes)
	return out
}
