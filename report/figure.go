package report

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// MaxPanels is the most panels in one figure.
const MaxPanels = 36

// Figure is a grid of panels under one title and one legend.
// Series that share a name share a colour.
type Figure struct {
	Title  string
	Panels []Panel
	Across int // panels in a row; by default 3
}

// Panel is one pair of axes.
type Panel struct {
	Title, XLabel, YLabel string
	Labels                []string  // names for x = 0, 1, ...; dotted parts common to all are dropped
	YMin, YMax            *float64  // nil fits the data; a point beyond a limit is an arrowhead on it
	Rules                 []float64 // horizontal reference lines, such as chance
	Series                []Series
}

// Series is a line with an optional interval band. A NaN leaves a gap.
type Series struct {
	Name      string
	X         []float64 // nil counts from 0
	Y         []float64
	Low, High []float64 // both nil, or both as long as Y
	Dashed    bool      // for controls
	Points    bool      // separate points with error bars, for values in no order
}

const (
	panelWidth  = 5.6 * vg.Inch
	panelHeight = 3.6 * vg.Inch
	margin      = vg.Length(10)
	lineHeight  = vg.Length(18)
	dotsPerInch = 120
)

// Draw renders the figure.
func (f Figure) Draw() (image.Image, error) {
	if len(f.Panels) == 0 || len(f.Panels) > MaxPanels {
		return nil, fmt.Errorf("a figure has 1 to %d panels, not %d", MaxPanels, len(f.Panels))
	}
	var names []string
	var keys []marks
	var plots []*plot.Plot
	var labelRoom vg.Length
	for _, panel := range f.Panels {
		if err := panel.check(); err != nil {
			return nil, err
		}
		p, room := panel.axes()
		labelRoom = max(labelRoom, room)
		for i, s := range panel.Series {
			m := marks{Series: s, style: i}
			if s.Name != "" {
				if m.style = slices.Index(names, s.Name); m.style < 0 {
					m.style = len(names)
					names, keys = append(names, s.Name), append(keys, m)
				}
			}
			if s.Points && s.X == nil {
				m.dodge = 0.5 * (float64(i) - float64(len(panel.Series)-1)/2) / float64(len(panel.Series))
			}
			p.Add(m)
		}
		panel.limit(p)
		plots = append(plots, p)
	}

	across := min(len(plots), cmp.Or(f.Across, 3))
	down := (len(plots) + across - 1) / across
	width := max(vg.Length(across)*panelWidth, 1.3*panelWidth)
	legend := legendRows(keys, width-2*margin)
	head := margin + lineHeight*vg.Length(len(legend))
	if f.Title != "" {
		head += 1.3 * lineHeight
	}
	height := head + vg.Length(down)*(panelHeight+labelRoom)
	img := vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(dotsPerInch))
	canvas := draw.New(img)

	title := sans(14)
	title.XAlign, title.YAlign = draw.XCenter, draw.YTop
	canvas.FillText(title, vg.Point{X: width / 2, Y: height - margin}, Escape(f.Title))
	for i, row := range legend {
		drawLegendRow(canvas, row, height-head+lineHeight*(vg.Length(len(legend)-i)-0.5))
	}
	tiles := draw.Tiles{Rows: down, Cols: across, PadX: 2 * margin, PadY: 2 * margin,
		PadTop: head + margin, PadBottom: margin, PadLeft: margin, PadRight: 2 * margin}
	for i, p := range plots {
		p.Draw(tiles.At(canvas, i%across, i/across))
	}
	return img.Image(), nil
}

func (p Panel) check() error {
	if len(p.Series) == 0 {
		return errors.New("a panel needs at least one series")
	}
	if p.YMin != nil && p.YMax != nil && *p.YMin >= *p.YMax {
		return fmt.Errorf("the y axis runs from %g to %g: its minimum must be the smaller", *p.YMin, *p.YMax)
	}
	for _, s := range p.Series {
		switch n := len(s.Y); {
		case n == 0:
			return fmt.Errorf("series %q has no y values", s.Name)
		case s.X != nil && len(s.X) != n:
			return fmt.Errorf("series %q has %d x values and %d y values", s.Name, len(s.X), n)
		case (s.Low != nil || s.High != nil) && (len(s.Low) != n || len(s.High) != n):
			return fmt.Errorf("series %q has %d y values, %d low and %d high", s.Name, n, len(s.Low), len(s.High))
		case s.X == nil && len(p.Labels) > 0 && len(p.Labels) != n:
			return fmt.Errorf("series %q has %d y values for %d labels", s.Name, n, len(p.Labels))
		}
	}
	return nil
}

// axes returns the empty panel, and the height that its slanted labels add.
func (p Panel) axes() (*plot.Plot, vg.Length) {
	q := plot.New()
	q.Title.Text, q.X.Label.Text, q.Y.Label.Text = Escape(p.Title), Escape(p.XLabel), Escape(p.YLabel)
	q.Title.TextStyle.Font, q.Title.Padding = sans(12).Font, 6
	for _, axis := range []*plot.Axis{&q.X, &q.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = sans(11).Font, sans(9.5).Font
		axis.Tick.Length, axis.Tick.Marker = 4, roundTicks{}
	}
	q.Add(backdrop{p.Rules})
	if len(p.Labels) == 0 {
		return q, 0
	}
	const mostLabels = 42
	var ticks plot.ConstantTicks
	var widest vg.Length
	for i, label := range shorten(p.Labels) {
		if i%((len(p.Labels)+mostLabels-1)/mostLabels) == 0 {
			ticks = append(ticks, plot.Tick{Value: float64(i), Label: label})
			widest = max(widest, q.X.Tick.Label.Width(label))
		}
	}
	q.X.Tick.Marker = ticks
	q.X.Min, q.X.Max = -0.5, float64(len(p.Labels))-0.5
	if widest*vg.Length(len(ticks)) < 0.75*panelWidth {
		return q, 0
	}
	for i := range ticks {
		ticks[i].Label += "  " // clear of the axis
	}
	style := &q.X.Tick.Label
	style.Rotation, style.XAlign, style.YAlign = math.Pi/3, draw.XRight, draw.YCenter
	if len(ticks) > mostLabels*2/3 {
		style.Rotation, style.Font.Size = math.Pi/2, 8
	}
	return q, widest * 0.85
}

// limit fixes the ranges of q, once its series have been added.
func (p Panel) limit(q *plot.Plot) {
	for _, rule := range p.Rules {
		if finite(rule) {
			q.Y.Min, q.Y.Max = min(q.Y.Min, rule), max(q.Y.Max, rule)
		}
	}
	for _, axis := range []*plot.Axis{&q.X, &q.Y} {
		if axis.Min > axis.Max {
			axis.Min, axis.Max = 0, 1
		} else if axis.Min == axis.Max {
			spread := max(1, math.Abs(axis.Min)) / 2
			axis.Min, axis.Max = axis.Min-spread, axis.Max+spread
		}
	}
	span := q.Y.Max - q.Y.Min
	q.Y.Min, q.Y.Max = q.Y.Min-span/25, q.Y.Max+span/25
	if p.YMin != nil {
		q.Y.Min, q.Y.Max = *p.YMin, max(q.Y.Max, *p.YMin+span/25)
	}
	if p.YMax != nil {
		q.Y.Min, q.Y.Max = min(q.Y.Min, *p.YMax-span/25), *p.YMax
		if p.YMin != nil {
			q.Y.Min = *p.YMin
		}
	}
}

// shorten drops the leading dotted parts that all labels share.
func shorten(labels []string) []string {
	const longest = 40
	prefix := labels[0][:strings.LastIndexByte(labels[0], '.')+1]
	for _, label := range labels {
		for !strings.HasPrefix(label, prefix) {
			prefix = prefix[:strings.LastIndexByte(prefix[:len(prefix)-1], '.')+1]
		}
	}
	if strings.Trim(prefix, "-0123456789.") == "" {
		prefix = "" // decimals
	}
	short := make([]string, len(labels))
	for i, label := range labels {
		short[i] = Escape(label[len(prefix):])
		if runes := []rune(short[i]); len(runes) > longest {
			short[i] = "…" + string(runes[len(runes)-longest:])
		}
	}
	return short
}

func sans(size font.Length) text.Style {
	return text.Style{Color: color.Black, Handler: plot.DefaultTextHandler,
		Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}}
}

const swatch = vg.Length(26)

func legendWidth(m marks) vg.Length { return swatch + sans(11).Width(Escape(m.Name)) + 2.5*margin }

func legendRows(keys []marks, width vg.Length) [][]marks {
	var rows [][]marks
	used := width
	for _, m := range keys {
		if used+legendWidth(m) > width {
			rows, used = append(rows, nil), 0
		}
		rows[len(rows)-1] = append(rows[len(rows)-1], m)
		used += legendWidth(m)
	}
	return rows
}

func drawLegendRow(c draw.Canvas, row []marks, y vg.Length) {
	x := c.Center().X + margin
	for _, m := range row {
		x -= legendWidth(m) / 2
	}
	style := sans(11)
	style.YAlign = draw.YCenter
	for _, m := range row {
		if !m.Points {
			c.StrokeLine2(m.line(), x, y, x+swatch, y)
		}
		if m.Points || !m.Dashed {
			c.DrawGlyph(m.glyph(), vg.Point{X: x + swatch/2, Y: y})
		}
		c.FillText(style, vg.Point{X: x + swatch + margin/2, Y: y + 1}, Escape(m.Name))
		x += legendWidth(m)
	}
}
