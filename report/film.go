package report

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"slices"
	"strings"
	"time"

	"golang.org/x/image/draw"
)

// MaxFrames is the length of the longest film.
const MaxFrames = 2000

// Film is sheets of one size, shown in turn.
type Film struct {
	Frames int
	Sheet  func(frame int) Sheet
	Delay  time.Duration
}

// GIF gives the film as a loop that rests on its last frame.
func (f Film) GIF(ctx context.Context) ([]byte, error) {
	if f.Frames < 1 || f.Frames > MaxFrames {
		return nil, fmt.Errorf("an animation has 1 to %d frames, not %d", MaxFrames, f.Frames)
	}
	var film gif.GIF
	var before *image.RGBA
	for i := range f.Frames {
		sheet := f.Sheet(i)
		sheet.Bare = true // or a mark that comes later would change its size
		drawn, err := sheet.Draw()
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		img := image.NewRGBA(drawn.Bounds())
		draw.Copy(img, image.Point{}, drawn, drawn.Bounds(), draw.Src, nil)
		film.Image = append(film.Image, indexed(img, changed(before, img)))
		film.Delay, before = append(film.Delay, max(2, int(f.Delay/(10*time.Millisecond)))), img
	}
	film.Delay[f.Frames-1] += 100
	var b bytes.Buffer
	err := gif.EncodeAll(&b, &film)
	return b.Bytes(), err
}

// changed bounds the pixels that differ, and at least one.
func changed(before, now *image.RGBA) image.Rectangle {
	if before == nil {
		return now.Rect
	}
	var box image.Rectangle
	for y := range now.Rect.Dy() {
		if row := y * now.Stride; bytes.Equal(before.Pix[row:][:now.Stride], now.Pix[row:][:now.Stride]) {
			continue
		}
		for x := range now.Rect.Dx() {
			if before.RGBAAt(x, y) != now.RGBAAt(x, y) {
				box = box.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return cmp.Or(box, image.Rect(0, 0, 1, 1))
}

// indexed copies box from img, in its 256 commonest colours at 5 bits a channel.
func indexed(img *image.RGBA, box image.Rectangle) *image.Paletted {
	type bin struct {
		colour color.RGBA
		count  int
		index  uint8
	}
	key := func(x, y int) int {
		c := img.RGBAAt(x, y)
		return int(c.R>>3)<<10 | int(c.G>>3)<<5 | int(c.B>>3)
	}
	bins, used := make([]bin, 1<<15), []*bin(nil)
	for y := box.Min.Y; y < box.Max.Y; y++ {
		for x := box.Min.X; x < box.Max.X; x++ {
			b := &bins[key(x, y)]
			b.count++
			if b.count == 1 {
				b.colour, used = img.RGBAAt(x, y), append(used, b)
			}
		}
	}
	slices.SortStableFunc(used, func(a, b *bin) int { return b.count - a.count })
	out := image.NewPaletted(box, nil)
	for _, b := range used {
		if len(out.Palette) < 256 {
			out.Palette = append(out.Palette, b.colour)
		}
		b.index = uint8(out.Palette.Index(b.colour))
	}
	for y := box.Min.Y; y < box.Max.Y; y++ {
		for x := box.Min.X; x < box.Max.X; x++ {
			out.SetColorIndex(x, y, bins[key(x, y)].index)
		}
	}
	return out
}

// Play shows the film in place, in at most five seconds, by calling show. Where
// it cannot redraw, it shows only the last frame.
func (t Terminal) Play(ctx context.Context, f Film, show func(string)) error {
	last, err := t.Sheet(f.Sheet(f.Frames - 1))
	if err != nil {
		return err
	}
	if lines := strings.Count(last, "\n"); t.Colour && lines < t.rows() {
		for i := range f.Frames - 1 {
			text, err := t.Sheet(f.Sheet(i))
			if err != nil {
				return err
			}
			show(text)
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(min(f.Delay, 5*time.Second/time.Duration(f.Frames))):
			}
			show(fmt.Sprintf("\x1b[%dA\x1b[J", strings.Count(text, "\n")))
		}
	}
	show(last)
	return nil
}
