//go:build gpu

package cuda

import (
	"math/bits"
	"slices"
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

// drawing is the host's memory for a chunk's frames, which the next chunk uses again.
type drawing struct {
	pieces []piece
	words  []int32
	pixels []byte
}

// piece is the scenes that one thread encodes.
type piece struct {
	scene graph.Scene
	words []int32
}

var drawings = sync.Pool{New: func() any { return new(drawing) }}

// resized keeps what x holds, even beyond its length.
func resized[T any](x []T, n int) []T { return slices.Grow(x[:0], n)[:n] }

// list encodes n scenes, after the place of each. The words are padded to a
// round length, so that other frames make the same tape.
func (d *drawing) list(a *assets, scenes graph.Scenes, n int) {
	const each = 16
	d.pieces, d.words = resized(d.pieces, ceil.Div(n, each)), resized(d.words, n)
	parallel.For(len(d.pieces), func(p int) {
		scene, words := &d.pieces[p].scene, d.pieces[p].words[:0]
		for i := p * each; i < min(n, (p+1)*each); i++ {
			*scene = graph.Scene{Layers: scene.Layers[:0], Blits: scene.Blits[:0]}
			scenes(i, scene)
			d.words[i] = int32(len(words))
			words = a.encode(words, scene)
		}
		d.pieces[p].words = words
	})
	for p := range d.pieces {
		for i := p * each; i < min(n, (p+1)*each); i++ {
			d.words[i] += int32(len(d.words))
		}
		d.words = append(d.words, d.pieces[p].words...)
	}
	d.words = resized(d.words, 1<<bits.Len(uint(len(d.words)-1)))
}

// draw gives the chunk's frames. Without draw lists, the host draws them.
func (c *chunk) draw(n *graph.Node) ptr {
	use, out := &c.job.Sites[n.ID], c.alloc(c.size(n))
	d := drawings.Get().(*drawing)
	defer drawings.Put(d)
	if use.Scenes != nil && n.Shape.C == 3 {
		c.outside(func() { d.list(&c.assets, use.Scenes.From(c.first), c.n) })
		lists, table := upload(c.session, d.words), c.assets.table(c.session)
		c.launch("draw", grid{x: ceil.Div(n.Shape.H*n.Shape.W, threads), y: c.n}, out, lists, table, n.Shape.H, n.Shape.W)
		c.free(lists, table)
		return out
	}
	d.pixels = resized(d.pixels, c.size(n))
	pixels, size := d.pixels, n.Shape.Len()
	c.outside(func() {
		parallel.For(c.n, func(i int) {
			clear(pixels[i*size:][:size])
			use.Frames(c.first+i, pixels[i*size:][:size])
		})
	})
	bytes := upload(c.session, pixels)
	c.launch("from_bytes", each(len(pixels)), out, bytes, len(pixels))
	c.free(bytes)
	return out
}
