package envs

import (
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"slices"

	"golang.org/x/image/draw"
)

// Field is one array of an observation.
type Field struct {
	// Name is its key in a dictionary, or else [Whole].
	Name string
	// Axes are y, x and channel in a picture of bytes, in either order. Otherwise the last is feature.
	Axes  []string
	Shape []int
	// Count, unless 0, says that each value is one of so many things, numbered from 0.
	Count int
}

// Whole names the one field of an observation that is no dictionary.
const Whole = "observation"

// Len counts the field's values.
func (f Field) Len() int {
	n := 1
	for _, size := range f.Shape {
		n *= size
	}
	return n
}

func (f Field) String() string { return fmt.Sprint(f.Name, " ", f.Shape) }

// Observation is what a policy is shown. A [State] that is one is drawn only for people.
type Observation interface {
	// Fields are the same in all of a world's states. The caller must not change them.
	Fields() []Field
	// Observe writes one field's values, in the order of its shape.
	Observe(field int, into []float32)
}

// Moment is a state with what came before it in its episode, which a policy with memory needs.
type Moment interface {
	State
	// Present is the state alone.
	Present() State
	// Past is a few bytes that are equal for two moments only if what came before them is.
	Past() []byte
}

// Present gives a state without its past.
func Present(s State) State {
	if m, ok := s.(Moment); ok {
		return m.Present()
	}
	return s
}

// ObservationOf gives what a state shows to a policy: by default its frame, with values from 0 to 255.
func ObservationOf(s State) Observation {
	if o, ok := Present(s).(Observation); ok {
		return o
	}
	return framed{s}
}

// IsFrame reports whether a policy sees a state's frame.
func IsFrame(s State) bool {
	_, observed := Present(s).(Observation)
	return !observed
}

type framed struct{ State }

var frameFields = []Field{{Name: Whole, Axes: []string{"y", "x", "channel"}, Shape: []int{FrameSide, FrameSide, 3}}}

func (framed) Fields() []Field { return frameFields }

func (f framed) Observe(_ int, into []float32) {
	rgb := frames.Get().(*[FrameBytes]byte)
	defer frames.Put(rgb)
	f.Render(rgb[:])
	for i, b := range rgb {
		into[i] = float32(b)
	}
}

// Content is what a policy sees of a state, as bytes. That of a [Moment] has its past too.
func Content(s State) []byte {
	m, ok := s.(Moment)
	if !ok {
		return presentContent(s)
	}
	return append(presentContent(m.Present()), m.Past()...)
}

func presentContent(s State) []byte {
	o, observed := Present(s).(Observation)
	if !observed {
		rgb := make([]byte, FrameBytes)
		s.Render(rgb)
		return rgb
	}
	var content []byte
	for i, field := range o.Fields() {
		values := make([]float32, field.Len())
		o.Observe(i, values)
		content, _ = binary.Append(content, binary.LittleEndian, values) // it takes any numbers
	}
	return content
}

// Pictured is a [State] that has a picture of its own size. Its frame is that picture, resized.
type Pictured interface{ Picture() *image.RGBA }

// PictureOf draws a state for people.
func PictureOf(s State) *image.RGBA {
	if p, ok := Present(s).(Pictured); ok {
		return p.Picture()
	}
	rgb, picture := make([]byte, FrameBytes), image.NewRGBA(image.Rect(0, 0, FrameSide, FrameSide))
	s.Render(rgb)
	for i := range FrameSide * FrameSide {
		picture.SetRGBA(i%FrameSide, i/FrameSide, color.RGBA{rgb[3*i], rgb[3*i+1], rgb[3*i+2], 255})
	}
	return picture
}

// Resized is a picture at another size.
func Resized(picture *image.RGBA, size image.Point) *image.RGBA {
	out := image.NewRGBA(image.Rect(0, 0, max(size.X, 1), max(size.Y, 1)))
	draw.BiLinear.Scale(out, out.Rect, picture, picture.Rect, draw.Src, nil)
	return out
}

// RenderPicture is the Render of a [Pictured] state.
func RenderPicture(s Pictured, rgb []byte) {
	frame := Resized(s.Picture(), image.Pt(FrameSide, FrameSide))
	for i := range FrameSide * FrameSide {
		copy(rgb[3*i:][:3], frame.Pix[4*i:])
	}
}

// DrawFrame is the Draw of a state that has only its Render.
func DrawFrame(s State, into *DrawList) {
	rgb, picture := make([]byte, FrameBytes), &Picture{Width: FrameSide, Height: FrameSide}
	s.Render(rgb)
	for pixel := range slices.Chunk(rgb, 3) {
		picture.Texels = append(picture.Texels, [4]uint8{pixel[0], pixel[1], pixel[2], 255})
	}
	*into = DrawList{Blits: append(into.Blits[:0], Blit{Picture: picture, X1: FrameSide, Y1: FrameSide, UX: 1 << 16, VY: 1 << 16})}
}
