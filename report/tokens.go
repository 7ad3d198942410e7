package report

import (
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"image/color"
	"math"
	"strings"
)

// Tokens is texts whose pieces are coloured by a value each: orange above 0, and blue below.
type Tokens struct {
	Title  string
	Texts  [][]string
	Values [][]float64 // a NaN is left plain
	Max    float64     // the size of a value in full colour; 0 is the largest
}

func (t Tokens) check() error {
	if len(t.Texts) == 0 {
		return errors.New("there are no tokens")
	} else if len(t.Texts) != len(t.Values) {
		return fmt.Errorf("there are %d texts and %d lists of values", len(t.Texts), len(t.Values))
	}
	for i, text := range t.Texts {
		if len(text) != len(t.Values[i]) {
			return fmt.Errorf("text %d has %d tokens and %d values", i+1, len(text), len(t.Values[i]))
		}
	}
	return nil
}

// scale gives the size of a value in full colour, and whether any is negative.
func (t Tokens) scale() (full float64, signed bool) {
	for _, values := range t.Values {
		for _, v := range values {
			if finite(v) {
				full = max(full, math.Abs(v))
			}
			signed = signed || v < 0
		}
	}
	return cmp.Or(t.Max, full, 1), signed
}

// tint is at most half opaque, so that text keeps its contrast on a light or a dark ground.
func tint(v, full float64) color.NRGBA {
	if math.IsNaN(v) {
		return color.NRGBA{}
	}
	alpha := uint8(127 * min(math.Abs(v)/full, 1))
	if v < 0 {
		return color.NRGBA{40, 130, 255, alpha}
	}
	return color.NRGBA{255, 140, 0, alpha}
}

type shownToken struct {
	Text, Value string
	Tint        template.CSS
}

// HTML gives the texts as part of a page, with values on hover.
func (t Tokens) HTML() (template.HTML, error) {
	if err := t.check(); err != nil {
		return "", err
	}
	full, signed := t.scale()
	token := func(text string, v float64) shownToken {
		c := tint(v, full)
		return shownToken{Escape(text), fmt.Sprintf("%.4g", v), template.CSS(fmt.Sprintf("%s%02x", hex(c), c.A))}
	}
	lines := make([][]shownToken, len(t.Texts))
	for i, text := range t.Texts {
		for j, piece := range text {
			lines[i] = append(lines[i], token(piece, t.Values[i][j]))
		}
	}
	var scale []shownToken
	for _, share := range []float64{-1, -0.5, 0, 0.5, 1} {
		if signed || share >= 0 {
			scale = append(scale, token("\u00a0"+brief(share*full)+"\u00a0", share*full))
		}
	}
	return part("tokens", map[string]any{"Title": t.Title, "Lines": lines, "Scale": scale})
}

var tokensPage = NewPage("<main>{{.}}</main>", nil)

// Page gives the texts as a page of their own.
func (t Tokens) Page() ([]byte, error) {
	body, err := t.HTML()
	if err != nil {
		return nil, err
	}
	return tokensPage.Render(cmp.Or(t.Title, "Tokens"), body)
}

// Numbers has a row for each token.
func (t Tokens) Numbers() []byte {
	n := newNumbers("text", "position", "token", "value")
	for i, text := range t.Texts {
		for j, piece := range text {
			n.add(i+1, j, piece, t.Values[i][j])
		}
	}
	return n.file()
}

// Tokens writes the texts in colour, or else with each value in brackets.
func (t Terminal) Tokens(tokens Tokens) (string, error) {
	if err := tokens.check(); err != nil {
		return "", err
	}
	full, _ := tokens.scale()
	var b strings.Builder
	for i, text := range tokens.Texts {
		for j, piece := range text {
			v := tokens.Values[i][j]
			c := tint(v, full)
			onWhite := func(channel uint8) uint8 { return 255 - uint8(int(255-channel)*int(c.A)/160) }
			b.WriteString(t.paint(Escape(piece), color.Black, color.NRGBA{onWhite(c.R), onWhite(c.G), onWhite(c.B), 255}))
			if !t.Colour {
				b.WriteString("[" + brief(v) + "]")
			}
		}
		b.WriteString("\n")
	}
	return b.String(), nil
}
