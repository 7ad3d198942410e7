package envs

// DrawList is a frame as instructions, for a device that draws its own pixels.
// Render carries out the same ones.
type DrawList struct {
	// Stencil gives the first colour of each pixel, from Floor and Background.
	// If it is nil, the frame starts black.
	Stencil *Stencil
	// Floor has bit x of row y set where square (x, y) is open.
	Floor      [MaxSide]uint32
	Background int
	// Blits are then drawn in order.
	Blits []Blit
}

// Blit blends part of a picture into the pixels from (X0, Y0) up to, but not
// including, (X1, Y1). Pixel (x, y) shows the texel in column
// (U + (x-X0) UX + (y-Y0) UY) >> 16, clamped to the picture, and in the row
// that V, VX and VY give likewise. Each channel c of the pixel becomes the
// texel's plus (t + t>>8 + 128) >> 8, where t = c (255 - alpha).
type Blit struct {
	Picture        *Picture
	X0, Y0, X1, Y1 int32
	U, UX, UY      int32
	V, VX, VY      int32
}

// Picture is a sprite or a background. It never changes.
type Picture struct {
	Width, Height int
	// Texels run row by row from the top: red, green and blue, already multiplied
	// by alpha, and then alpha.
	Texels [][4]uint8
}

// NoSquare marks a pixel of a [Stencil] that lies in no square.
const NoSquare = MaxSide

// Stencil draws the background and walls of any level of one world size and
// theme by choosing, pixel by pixel, between frames drawn in advance. The
// camera must be still and the wall opaque. It never changes.
//
// A pixel starts as in Floors[1+background]. Then for i and, inside that, j
// from 0 to 1, it becomes as in Walls[i][j] if its square (i, j) is a wall.
type Stencil struct {
	Floors [1 + Backgrounds][FrameBytes]byte // black, then each background
	// Walls[i][j] is a world of solid wall in which each pixel shows its
	// square i along x and j along y.
	Walls [2][2][FrameBytes]byte
	// Columns[i] gives the x of each pixel column's square i, and Rows[j] the y of
	// each pixel row's square j, or NoSquare.
	Columns, Rows [2][FrameSide]uint8
}
