package graph

// Scenes gives the draw list of an example's frame, by appending to the lists of
// an empty scene. It is called concurrently.
type Scenes func(example int, into *Scene)

// Scene is a draw list for an RGB frame: black, then its layers, then its blits.
// A back end may keep what they point to, which must never change.
type Scene struct {
	// Open has bit x of row y set where layers leave square (x, y) alone.
	Open   [32]uint32
	Layers []Layer
	Blits  []Blit
}

// Layer is a whole frame, shown in every square that is not open.
type Layer struct {
	Pixels []byte
	// Columns and Rows give the square that each column and row of pixels lies in.
	// Without them, all of the layer shows.
	Columns, Rows []uint8
}

// Blit blends part of a picture into the pixels from (X0, Y0) up to (X1, Y1).
// Pixel (x, y) shows the texel in column (U + (x-X0) UX + (y-Y0) UY) >> 16, clamped
// to the picture, and in the row that V, VX and VY give likewise.
type Blit struct {
	// Texels are red, green and blue, multiplied by alpha, and then alpha.
	Texels         [][4]uint8
	Width          int
	X0, Y0, X1, Y1 int32
	U, UX, UY      int32
	V, VX, VY      int32
}

// From is s for the examples from first on.
func (s Scenes) From(first int) Scenes {
	if s == nil || first == 0 {
		return s
	}
	return func(example int, into *Scene) { s(first+example, into) }
}
