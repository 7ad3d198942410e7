package report

import (
	"html/template"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// key says what each mark of a drawing means.
type key []keyEntry

type keyEntry struct {
	name   string
	swatch func(c canvas, centre vg.Point)
}

const swatchWidth = vg.Length(26)

func (e keyEntry) width(p *pen) vg.Length {
	return swatchWidth + p.style(11).Width(Escape(e.name)) + 1.5*margin
}

// heading lays out a title, and under it the key in centred rows.
func (k key) heading(p *pen, title string, width vg.Length) (height vg.Length, paint func(canvas)) {
	var rows []key
	used := width
	for _, e := range k {
		if used+e.width(p) > width-margin {
			rows = append(rows, nil)
			used = 0
		}
		rows[len(rows)-1] = append(rows[len(rows)-1], e)
		used += e.width(p)
	}
	above := margin
	if title != "" {
		above += 1.3 * lineHeight
	}
	return above + lineHeight*vg.Length(len(rows)), func(c canvas) {
		style := fitted(p.style(14), Escape(title), width-margin)
		style.XAlign, style.YAlign = draw.XCenter, draw.YTop
		c.FillText(style, vg.Point{X: width / 2, Y: c.Max.Y - margin}, Escape(title))
		for i, row := range rows {
			row.draw(c, c.Max.Y-above-lineHeight*(vg.Length(i)+0.5))
		}
	}
}

// fitted shrinks a style until a text is no wider than room.
func fitted(style draw.TextStyle, text string, room vg.Length) draw.TextStyle {
	if wide := style.Width(text); wide > room {
		style.Font.Size = max(6, style.Font.Size*room/wide)
	}
	return style
}

func (k key) draw(c canvas, y vg.Length) {
	x := c.Center().X + margin/2
	for _, e := range k {
		x -= e.width(c.pen) / 2
	}
	style := c.style(11)
	style.YAlign = draw.YCenter
	for _, e := range k {
		e.swatch(c, vg.Point{X: x + swatchWidth/2, Y: y})
		c.FillText(style, vg.Point{X: x + swatchWidth + margin/2, Y: y + 1}, Escape(e.name))
		x += e.width(c.pen)
	}
}

// shownKey is an entry as a page shows it.
type shownKey struct {
	Name   string
	Swatch template.HTML
}

func (k key) shown(p *pen) (entries []shownKey) {
	for _, e := range k {
		swatch := scene{vg.Point{X: swatchWidth, Y: lineHeight}, func(c canvas) { e.swatch(c, c.Center()) }}
		entries = append(entries, shownKey{e.name, swatch.inline(p, "")})
	}
	return entries
}
