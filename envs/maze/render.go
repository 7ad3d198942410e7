package maze

import (
	"loupe/envs"
	"loupe/envs/internal/draw"
	"loupe/envs/internal/grid"
)

// Render draws the level into the first [envs.FrameBytes] of rgb. It allocates
// nothing and leaves the level untouched.
func (l *Level) Render(rgb []byte) { l.draw(draw.On(rgb)) }

// Draw writes what Render does as a draw list, reusing the list's memory.
func (l *Level) Draw(into *envs.DrawList) { l.draw(draw.Into(into)) }

func (l *Level) draw(p draw.Pen) {
	cam := l.camera()
	_, centre := l.view()
	l.paintGround(p, cam, centre)
	l.paintDrives(p, cam)
	l.paintMouse(p, cam)
}

// paintGround draws everything but the mouse. centre is the square in the
// middle of the frame.
func (l *Level) paintGround(p draw.Pen, cam draw.Camera, centre envs.Square) {
	if !l.theme.scenery.Begin(p, &l.floor, l.World(), l.Background()) {
		across, _ := l.view()
		l.paint(p, cam, draw.Whole(centre, across))
		return
	}
	for obj := range Mouse {
		if sq, ok := l.Find(obj); ok {
			l.paintAround(p, cam, sq, draw.TileOverlap)
		}
	}
}

// Redraw brings a frame up to date, touching only the pixels that changed. The
// frame must show this level as it is now, but for the mouse standing on was.
func (l *Level) Redraw(rgb []byte, was envs.Square) {
	if l.follows() || l.driven() {
		l.Render(rgb)
		return
	}
	p, cam := draw.On(rgb), l.camera()
	if grid.Inside(was, l.World()) {
		l.paintAround(p, cam, was, 0)
	}
	l.paintMouse(p, cam)
}

// follows reports whether the camera follows the player, as in memory mode.
func (l *Level) follows() bool { return l.World() == memoryWorld }

// Cell gives the position of a square in a side x side map of the frame, such
// as a layer's activations, with row 0 at the top. In memory mode, a square
// that is out of view falls outside the map.
func (l *Level) Cell(sq envs.Square, side int) (row, col int) {
	across, centre := l.view()
	along := func(c, centre int) int {
		// The square's middle is this many half squares from the frame's edge.
		halves := 2*(c-centre) + across
		if l.driven() { // the middle of an even world is a square's corner
			halves++
		}
		if halves < 0 {
			return (halves*side+1)/(2*across) - 1
		}
		return halves * side / (2 * across)
	}
	return side - 1 - along(sq.Y, centre.Y), along(sq.X, centre.X)
}

// view gives the number of squares across the frame, and the one in its middle.
func (l *Level) view() (across int, centre envs.Square) {
	middle := envs.Square{X: l.World() / 2, Y: l.World() / 2}
	if !l.follows() {
		return l.World(), middle
	}
	if sq, ok := l.Find(Mouse); ok {
		return draw.MemoryView, sq
	}
	return draw.MemoryView, middle
}

func (l *Level) camera() draw.Camera {
	across, centre := l.view()
	if l.driven() {
		return draw.NewCamera(across, float32(centre.X), float32(centre.Y))
	}
	return draw.NewCamera(across, float32(centre.X)+0.5, float32(centre.Y)+0.5)
}

// paintAround draws afresh, without the mouse, the pixels of one square.
func (l *Level) paintAround(c draw.Pen, cam draw.Camera, sq envs.Square, overlap float32) {
	clip := cam.Square(sq, overlap).Pixels()
	c.Blacken(clip)
	l.paint(c, cam, draw.Patch{Clip: clip, Centre: sq, Reach: 1})
}

func (l *Level) paint(p draw.Pen, cam draw.Camera, part draw.Patch) {
	l.theme.scenery.Paint(p, cam, l.World(), l.Background(), part, l.tile)
}

// tile gives a square's picture, or nil. Only the memory mode walls in its world.
func (l *Level) tile(sq envs.Square) *envs.Picture {
	if obj, ok := l.At(sq); ok {
		return l.theme.objects[obj]
	}
	if l.Open(sq) || !grid.Inside(sq, l.World()) && !l.follows() {
		return nil
	}
	return l.theme.Wall()
}

func (l *Level) paintMouse(c draw.Pen, cam draw.Camera) {
	if sq, ok := l.Find(Mouse); ok {
		p := l.theme.objects[Mouse]
		if l.right {
			p = l.theme.mouseRight
		}
		grown := float32(0)
		if tilePictures[l.Tile(sq)] != nil {
			grown = -0.25
		}
		c.Draw(p, cam.Square(sq, grown), draw.WholeFrame)
	}
}
