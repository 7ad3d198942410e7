package report

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"image"
	"image/png"
	"math"

	raster "golang.org/x/image/draw"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// Formats are the endings of the files that a Drawing can be.
var Formats = []string{".png", ".svg", ".pdf"}

// The defaults of a Style.
const (
	FontSize    = 11
	DotsPerInch = 120
)

const mostPixels = 1 << 26

// Drawing is a Figure or a Sheet.
type Drawing interface {
	// Numbers gives what is drawn as CSV, or nil if there are only pictures.
	Numbers() []byte
	// HTML gives it as part of a page: vectors that reflow, with values on hover.
	HTML(Style) (template.HTML, error)
	// layout fits it to a size, in which 0 is as much as it needs.
	layout(p *pen, size vg.Point) (scene, error)
}

// Style is how a Drawing is saved. Its zero value has the defaults.
type Style struct {
	Width, Height float64 // in inches
	Font          Font
	FontSize      float64 // of the axes' names, in points; other text, lines and marks keep in proportion
	DPI           int     // of a PNG file
}

// scene is something laid out, and ready to be painted.
type scene struct {
	size  vg.Point
	paint func(canvas)
}

// canvas is where a scene is painted.
type canvas struct {
	draw.Canvas
	*pen
	// tip gives a place a text to show on hover. It is nil outside a page.
	tip func(vg.Rectangle, string)
}

// Render gives the file of a format, and the characters that it spells out because the font lacks them.
// An SVG file spells out none, as its viewer has other fonts to fall back on.
func Render(d Drawing, format string, s Style) (data []byte, spelt []rune, err error) {
	p := newPen(s.Font, format)
	scale := cmp.Or(s.FontSize, FontSize) / FontSize
	dpi := float64(cmp.Or(s.DPI, DotsPerInch))
	if format == ".png" {
		scale = math.Round(dpi*scale) / dpi // the rasteriser takes whole dots
	}
	laid, err := d.layout(p, vg.Point{X: vg.Length(s.Width), Y: vg.Length(s.Height)}.Scale(vg.Inch/vg.Length(scale)))
	if err != nil {
		return nil, nil, err
	}
	switch format {
	case ".svg":
		data = laid.svgFile(p, scale)
	case ".pdf":
		data, err = laid.pdf(p, scale)
	default:
		data, err = laid.png(p, int(math.Round(dpi*scale)))
	}
	return data, p.spelt, err
}

// pixelsOf renders d in the default style.
func pixelsOf(d Drawing) (image.Image, error) {
	p := newPen(Font{}, ".png")
	laid, err := d.layout(p, vg.Point{})
	if err != nil {
		return nil, err
	}
	return laid.pixels(p, DotsPerInch)
}

func (s scene) pixels(p *pen, dpi int) (image.Image, error) {
	if s.size.X.Dots(float64(dpi))*s.size.Y.Dots(float64(dpi)) > mostPixels {
		return nil, errors.New("the picture would be too large: draw fewer panels, shorten their labels, or lower dpi")
	}
	img := vgimg.NewWith(vgimg.UseWH(s.size.X, s.size.Y), vgimg.UseDPI(dpi))
	s.paint(canvas{Canvas: draw.NewCanvas(sharp{img}, s.size.X, s.size.Y), pen: p})
	return img.Image(), nil
}

func (s scene) png(p *pen, dpi int) ([]byte, error) {
	img, err := s.pixels(p, dpi)
	if err != nil {
		return nil, err
	}
	return EncodePNG(img), nil
}

// EncodePNG gives the file of an image that is not empty.
func EncodePNG(img image.Image) []byte {
	var b bytes.Buffer
	_ = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&b, img) // a buffer takes every write
	return b.Bytes()
}

// sharp is a raster canvas that does not blur the images that it enlarges.
type sharp struct{ *vgimg.Canvas }

// DrawImage implements vg.Canvas.
func (c sharp) DrawImage(box vg.Rectangle, img image.Image) {
	dots := func(l vg.Length) int { return int(math.Round(l.Dots(c.DPI()))) }
	bottom := c.Image().Bounds().Dy()
	to := image.Rect(dots(box.Min.X), bottom-dots(box.Max.Y), dots(box.Max.X), bottom-dots(box.Min.Y))
	raster.NearestNeighbor.Scale(c.Image(), to, img, img.Bounds(), raster.Over, nil)
}

// tooSmall is the error for a size that leaves no room to draw in.
func tooSmall(panels int) error {
	return fmt.Errorf("there is no room for %d panels and their labels: raise width or height, or lower font_size", panels)
}

// around is the square that reaches so far from a point.
func around(centre vg.Point, reach vg.Length) vg.Rectangle {
	corner := vg.Point{X: reach, Y: reach}
	return vg.Rectangle{Min: centre.Sub(corner), Max: centre.Add(corner)}
}
