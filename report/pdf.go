package report

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"time"

	"codeberg.org/go-pdf/fpdf"
	"gonum.org/v1/plot/vg"
)

// pdf is a document of one page, with the glyphs that it uses embedded as TrueType.
type pdf struct {
	*fpdf.Fpdf
	widths map[int]bool // of its images
}

func (s scene) pdf(p *pen, scale float64) ([]byte, error) {
	if !p.trueType() {
		return nil, errors.New("a PDF file needs a font with TrueType outlines (.ttf), and this has PostScript ones")
	}
	file := &pdf{Fpdf: fpdf.NewCustom(&fpdf.InitType{UnitStr: "pt", Size: fpdf.SizeType{Wd: float64(s.size.X) * scale, Ht: float64(s.size.Y) * scale}})}
	file.widths = map[int]bool{}
	file.SetCatalogSort(true) // with the dates, so that equal figures are equal files
	file.SetCreationDate(time.Unix(0, 0).UTC())
	file.SetModificationDate(time.Unix(0, 0).UTC())
	file.AddUTF8FontFromBytes(typeface, "", bytes.Clone(p.file))
	file.AddPage()
	file.SetFont(typeface, "", FontSize)
	file.SetLineJoinStyle("round")
	s.paint(s.on(file, p, scale))
	var b bytes.Buffer
	if err := file.Output(&b); err != nil {
		return nil, fmt.Errorf("cannot make the PDF file: %w", err)
	}
	return b.Bytes(), nil
}

func (f *pdf) use(c color.NRGBA) {
	f.SetFillColor(int(c.R), int(c.G), int(c.B))
	f.SetDrawColor(int(c.R), int(c.G), int(c.B))
	f.SetTextColor(int(c.R), int(c.G), int(c.B))
	f.SetAlpha(float64(c.A)/255, "Normal")
}

func (f *pdf) shape(outline []segment, with ink, filled bool) {
	f.use(with.colour)
	style := "F"
	if !filled {
		var dashes []float64
		for _, length := range with.dashes {
			dashes = append(dashes, float64(length))
		}
		f.SetLineWidth(float64(with.width))
		f.SetDashPattern(dashes, 0)
		style = "D"
	}
	for _, step := range outline {
		var v []float64
		for _, p := range step.points {
			v = append(v, float64(p.X), float64(p.Y))
		}
		switch step.op {
		case 'M':
			f.MoveTo(v[0], v[1])
		case 'L':
			f.LineTo(v[0], v[1])
		case 'C':
			f.CurveBezierCubicTo(v[0], v[1], v[2], v[3], v[4], v[5])
		default:
			f.ClosePath()
		}
	}
	f.DrawPath(style)
}

func (f *pdf) text(s string, at vg.Point, size vg.Length, degrees float64, colour color.NRGBA) {
	f.use(colour)
	f.SetFontSize(float64(size))
	f.TransformBegin()
	f.TransformRotate(degrees, float64(at.X), float64(at.Y))
	f.Text(float64(at.X), float64(at.Y), s)
	f.TransformEnd()
}

// image enlarges the pixels first, since many viewers would blur them.
func (f *pdf) image(img image.Image, corner, size vg.Point) {
	const sharpFrom = 1024
	large := Enlarge(img, max(1, sharpFrom/max(img.Bounds().Dx(), img.Bounds().Dy())))
	// The library orders images by their widths, and ties by chance, so a clear margin makes each width new.
	box := large.Bounds()
	for f.widths[box.Dx()] {
		box.Max.X++
	}
	f.widths[box.Dx()] = true
	padded := image.NewRGBA(box)
	draw.Draw(padded, box, large, image.Point{}, draw.Src)
	size.X *= vg.Length(box.Dx()) / vg.Length(large.Bounds().Dx())

	name, options := fmt.Sprint("image ", box.Dx()), fpdf.ImageOptions{ImageType: "png", AllowNegativePosition: true}
	f.use(color.NRGBA{A: 255})
	f.RegisterImageOptionsReader(name, options, bytes.NewReader(EncodePNG(padded)))
	f.ImageOptions(name, float64(corner.X), float64(corner.Y), float64(size.X), float64(size.Y), false, options, 0, "")
}
