package report

import (
	"bytes"
	"fmt"
	"image/color"
	"slices"
	"strconv"
	"strings"

	"codeberg.org/go-fonts/liberation/liberationmonoregular"
	"codeberg.org/go-fonts/liberation/liberationsansregular"
	"codeberg.org/go-fonts/liberation/liberationserifregular"
	"golang.org/x/image/font/sfnt"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
)

// Font is a typeface. Its zero value is Fonts["sans"].
type Font struct {
	file   []byte
	face   *sfnt.Font
	family string // for CSS
}

// Fonts are built in. They have the widths of Arial, Times and Courier, and cover Latin, Greek and Cyrillic.
var Fonts = map[string]Font{
	"sans":  builtIn(liberationsansregular.TTF, "'Liberation Sans',Arial,Helvetica,sans-serif"),
	"serif": builtIn(liberationserifregular.TTF, "'Liberation Serif','Times New Roman',Times,serif"),
	"mono":  builtIn(liberationmonoregular.TTF, "'Liberation Mono','Courier New',Courier,monospace"),
}

func builtIn(file []byte, family string) Font { return Font{file: file, family: family} }

// ParseFont reads a TrueType or OpenType file.
func ParseFont(file []byte) (Font, error) {
	face, err := sfnt.Parse(file)
	if err != nil {
		return Font{}, fmt.Errorf("it is not a .ttf or .otf file of one font: %w", err)
	}
	name, _ := face.Name(nil, sfnt.NameIDFamily) // without one, a viewer falls back
	return Font{file, face, "'" + strings.NewReplacer("'", "", `\`, "").Replace(Escape(name)) + "',sans-serif"}, nil
}

// trueType is false of a font with PostScript outlines.
func (f Font) trueType() bool { return !bytes.HasPrefix(f.file, []byte("OTTO")) }

// pen measures and writes the text of one file.
type pen struct {
	text.Plain
	Font
	format string
	spelt  []rune
}

const typeface = "figure"

func newPen(f Font, format string) *pen {
	if f.file == nil {
		f = Fonts["sans"]
	}
	if f.face == nil {
		f.face, _ = sfnt.Parse(f.file) // it is built in
	}
	cache := font.NewCache(font.Collection{{Font: font.Font{Typeface: typeface}, Face: f.face}})
	return &pen{Plain: text.Plain{Fonts: cache}, Font: f, format: format}
}

func (p *pen) style(size vg.Length) text.Style {
	return text.Style{Color: color.Black, Handler: p, Font: font.Font{Typeface: typeface, Size: size}}
}

// spell writes each character that the file could not show as its code.
func (p *pen) spell(s string) string {
	if p.format == ".svg" {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		glyph, err := p.face.GlyphIndex(nil, r)
		if err == nil && glyph != 0 && (r <= 0xFFFF || p.format != ".pdf") { // the PDF library has two bytes for each
			b.WriteRune(r)
			continue
		}
		b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		if !slices.Contains(p.spelt, r) {
			p.spelt = append(p.spelt, r)
		}
	}
	return b.String()
}

// Box implements text.Handler.
func (p *pen) Box(s string, f font.Font) (width, height, depth vg.Length) {
	return p.Plain.Box(p.spell(s), f)
}

// Draw implements text.Handler.
func (p *pen) Draw(c vg.Canvas, s string, style text.Style, at vg.Point) {
	p.Plain.Draw(c, p.spell(s), style, at)
}
