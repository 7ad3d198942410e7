package report

import (
	"fmt"
	"html"
	"html/template"
	"image"
	"image/color"
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/plot/vg"
)

// svg is the inside of an svg element.
type svg struct{ strings.Builder }

func coordinate(l vg.Length) string {
	return strconv.FormatFloat(math.Round(100*float64(l))/100, 'f', -1, 64)
}

func hex(c color.NRGBA) string { return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B) }

// xmlText also replaces the two characters beyond Escape's that XML forbids.
var xmlText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\ufffe", `\ufffe`, "\uffff", `\uffff`).Replace

func (s *svg) shape(outline []segment, with ink, filled bool) {
	s.WriteString(`<path d="`)
	for _, step := range outline {
		s.WriteByte(step.op)
		for _, p := range step.points {
			s.WriteString(coordinate(p.X) + "," + coordinate(p.Y) + " ")
		}
	}
	if filled {
		fmt.Fprintf(s, `" fill="%s"`, hex(with.colour))
	} else {
		fmt.Fprintf(s, `" fill="none" stroke="%s" stroke-width="%s"`, hex(with.colour), coordinate(with.width))
	}
	if !filled && len(with.dashes) == 2 {
		fmt.Fprintf(s, ` stroke-dasharray="%s %s"`, coordinate(with.dashes[0]), coordinate(with.dashes[1]))
	}
	if with.colour.A < 255 {
		fmt.Fprintf(s, ` opacity="%.2f"`, float64(with.colour.A)/255)
	}
	s.WriteString("/>\n")
}

func (s *svg) text(text string, at vg.Point, size vg.Length, degrees float64, colour color.NRGBA) {
	x, y := coordinate(at.X), coordinate(at.Y)
	fmt.Fprintf(s, `<text x="%s" y="%s" font-size="%s" fill="%s" xml:space="preserve"`, x, y, coordinate(size), hex(colour))
	if degrees != 0 {
		fmt.Fprintf(s, ` transform="rotate(%.4g %s %s)"`, -degrees, x, y)
	}
	s.WriteString(">" + xmlText(text) + "</text>\n")
}

func (s *svg) image(img image.Image, corner, size vg.Point) {
	fmt.Fprintf(s, `<image x="%s" y="%s" width="%s" height="%s" preserveAspectRatio="none" image-rendering="optimizeSpeed" style="image-rendering:pixelated" xlink:href="%s"/>`+"\n",
		coordinate(corner.X), coordinate(corner.Y), coordinate(size.X), coordinate(size.Y), pictureURL(img))
}

// element wraps what has been drawn.
func (s *svg) element(p *pen, size vg.Point, attributes string) string {
	return fmt.Sprintf(`<svg %s viewBox="0 0 %s %s" font-family="%s" stroke-linejoin="round">`+"\n%s</svg>",
		attributes, coordinate(size.X), coordinate(size.Y), html.EscapeString(p.family), s.String())
}

func (s scene) svgFile(p *pen, scale float64) []byte {
	var file svg
	file.WriteString(`<rect width="100%" height="100%" fill="#ffffff"/>` + "\n")
	s.paint(s.on(&file, p, scale))
	size := s.size.Scale(vg.Length(scale))
	return []byte(file.element(p, size, fmt.Sprintf(`xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="%spt" height="%spt"`,
		coordinate(size.X), coordinate(size.Y))) + "\n")
}

// inline gives the scene as an element of a page. It is decoration if it has no label.
func (s scene) inline(p *pen, label string) template.HTML {
	var body, tips svg
	c := s.on(&body, p, 1)
	c.tip = func(box vg.Rectangle, text string) {
		fmt.Fprintf(&tips, `<rect x="%s" y="%s" width="%s" height="%s"><title>%s</title></rect>`,
			coordinate(box.Min.X), coordinate(s.size.Y-box.Max.Y), coordinate(box.Size().X), coordinate(box.Size().Y), xmlText(text))
	}
	s.paint(c)
	body.WriteString(`<g class="tips">` + tips.String() + "</g>")
	role := `aria-hidden="true"`
	if label != "" {
		role = `role="img" aria-label="` + html.EscapeString(Escape(label)) + `"`
	}
	return template.HTML(body.element(p, s.size, role))
}
