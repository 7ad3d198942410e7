package envs

import "image"

const (
	// tileOverlap is how far walls and objects spill over their square's edge.
	tileOverlap = 0.02
	// memoryView is the number of squares across a frame in memory mode.
	memoryView = 8
)

// Render draws the level into the first [FrameBytes] of rgb. It allocates
// nothing and leaves the level untouched.
func (l *Level) Render(rgb []byte) {
	c, cam := (*canvas)(rgb), l.camera()
	if stencil := l.theme.stencil(l.World()); stencil != nil {
		stencil.stamp(c, &l.floor, l.Background())
		for obj := range Mouse {
			if sq, ok := l.Find(obj); ok {
				l.paintAround(c, cam, sq, tileOverlap)
			}
		}
	} else {
		l.paintAll(c, cam)
	}
	l.paintMouse(c, cam)
}

// Redraw brings a frame up to date, touching only the pixels that changed. The
// frame must show this level as it is now, but for the mouse standing on was.
func (l *Level) Redraw(rgb []byte, was Square) {
	if l.World() == memoryWorld {
		l.Render(rgb)
		return
	}
	c, cam := (*canvas)(rgb), l.camera()
	if l.inside(was) {
		l.paintAround(c, cam, was, 0)
	}
	l.paintMouse(c, cam)
}

// Cell gives the position of a square in a side x side map of the frame, such
// as a layer's activations, with row 0 at the top. In memory mode, a square
// that is out of view falls outside the map.
func (l *Level) Cell(sq Square, side int) (row, col int) {
	across, centre := l.view()
	along := func(c, centre int) int {
		// The square's middle is this many half squares from the frame's edge.
		halves := 2*(c-centre) + across
		if halves < 0 {
			return (halves*side+1)/(2*across) - 1
		}
		return halves * side / (2 * across)
	}
	return side - 1 - along(sq.Y, centre.Y), along(sq.X, centre.X)
}

// view gives the number of squares across the frame, and the one in its middle.
func (l *Level) view() (across int, centre Square) {
	middle := Square{l.World() / 2, l.World() / 2}
	if l.World() != memoryWorld {
		return l.World(), middle
	}
	if sq, ok := l.Find(Mouse); ok {
		return memoryView, sq
	}
	return memoryView, middle
}

func (l *Level) camera() camera {
	across, centre := l.view()
	return newCamera(across, float32(centre.X)+0.5, float32(centre.Y)+0.5)
}

// paintAll draws everything but the mouse, one picture at a time. It defines
// what a stencil must produce.
func (l *Level) paintAll(c *canvas, cam camera) {
	across, centre := l.view()
	l.paint(c, cam, wholeFrame, centre, across/2)
}

// paintAround draws afresh, without the mouse, the pixels of one square.
func (l *Level) paintAround(c *canvas, cam camera, sq Square, overlap float32) {
	l.paint(c, cam, cam.square(sq, overlap).pixels(), sq, 1)
}

// paint draws into clip the background, and then the walls and objects that
// are within reach of centre. These overlap, so their order matters.
func (l *Level) paint(c *canvas, cam camera, clip image.Rectangle, centre Square, reach int) {
	c.blacken(clip)
	if l.background != NoBackground {
		c.draw(l.theme.backgrounds[l.background], worldBox(cam, l.World()), clip)
	}
	for x := centre.X - reach; x <= centre.X+reach; x++ {
		if first, end := cam.columns(x); first >= clip.Max.X || end <= clip.Min.X {
			continue
		}
		for y := centre.Y - reach; y <= centre.Y+reach; y++ {
			sq := Square{x, y}
			if p := l.tile(sq); p != nil {
				c.draw(p, cam.square(sq, tileOverlap), clip)
			}
		}
	}
}

// tile gives a square's picture, or nil. Only the memory mode walls in its world.
func (l *Level) tile(sq Square) *picture {
	if obj, ok := l.At(sq); ok {
		return l.theme.objects[obj]
	}
	if l.Open(sq) || !l.inside(sq) && l.World() != memoryWorld {
		return nil
	}
	return l.theme.wall
}

func (l *Level) paintMouse(c *canvas, cam camera) {
	if sq, ok := l.Find(Mouse); ok {
		p := l.theme.objects[Mouse]
		if l.right {
			p = l.theme.mouseRight
		}
		c.draw(p, cam.square(sq, 0), wholeFrame)
	}
}

func worldBox(cam camera, world int) box {
	w := float32(world)
	return cam.box(0, w, w, w, 0)
}

// columns gives the pixel columns that the tiles at this x cover.
func (c camera) columns(x int) (first, end int) {
	b := c.square(Square{X: x}, tileOverlap)
	return cover(b.left, b.width)
}
