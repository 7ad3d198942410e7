package report

import (
	"cmp"
	"fmt"
	"image/color"
	"iter"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Okabe and Ito's colours, which stay apart under colour blindness. The shapes
// repeat at another period, so that 35 series differ.
var (
	palette = []color.NRGBA{{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255},
		{90, 90, 90, 255}, {204, 121, 167, 255}, {230, 159, 0, 255}, {86, 180, 233, 255}}
	shapes = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}, draw.SquareGlyph{}}
)

// The most points of a series that are marked on a line, named beside them, and shown on hover.
const (
	mostGlyphs = 60
	mostNamed  = 40
	mostTips   = 1000
)

// marks draws a series.
type marks struct {
	Series
	panel Panel
	style int
	dodge float64 // added to x, so that bars and error bars do not hide each other
	width float64 // of a bar
	on    canvas
}

func (p Panel) marks() []marks {
	var places []float64
	bars := 0.0
	for _, s := range p.Series {
		for i := 0; s.Bars && i < len(s.Y); i++ {
			places = append(places, scaling(p.XLog).place(s.x(i)))
		}
		if s.Bars {
			bars++
		}
	}
	room, before := 0.8*leastGap(places), 0.0
	all := make([]marks, len(p.Series))
	for i, s := range p.Series {
		all[i] = marks{Series: s, panel: p, style: i}
		if s.Bars && s.edges == nil {
			all[i].width = room / bars
			all[i].dodge = (before - (bars-1)/2) * room / bars
			before++
		} else if s.Points && s.X == nil {
			all[i].dodge = 0.5 * (float64(i) - float64(len(p.Series)-1)/2) / float64(len(p.Series))
		}
	}
	return all
}

// leastGap is the distance between the nearest two places that differ, or else 1.
func leastGap(places []float64) float64 {
	slices.Sort(places)
	least := math.Inf(1)
	for i := 1; i < len(places); i++ {
		if gap := places[i] - places[i-1]; gap > 0 {
			least = min(least, gap)
		}
	}
	if !finite(least) {
		return 1
	}
	return least
}

func (m marks) colour() color.NRGBA { return *cmp.Or(m.Colour, &palette[m.style%len(palette)]) }

func (m marks) faded(alpha uint8) color.NRGBA {
	c := m.colour()
	c.A = alpha
	return c
}

func (m marks) line() draw.LineStyle {
	style := draw.LineStyle{Color: m.colour(), Width: 1.6}
	if m.Dashed {
		style.Dashes, style.Width = []vg.Length{5, 3}, 1.3
	}
	return style
}

func (m marks) glyph() draw.GlyphStyle {
	style := draw.GlyphStyle{Color: m.colour(), Radius: 2.4, Shape: shapes[m.style%len(shapes)]}
	if m.Points && len(m.Y) <= mostGlyphs {
		style.Radius = 3.6
	} else if m.Points {
		style.Color = m.faded(150)
	}
	return style
}

func (m marks) swatch(c canvas, centre vg.Point) {
	if m.Bars {
		c.fill(around(centre, 5), m.colour())
		return
	}
	if !m.Points {
		c.StrokeLine2(m.line(), centre.X-swatchWidth/2, centre.Y, centre.X+swatchWidth/2, centre.Y)
	}
	if m.Points || !m.Dashed {
		c.DrawGlyphNoClip(m.glyph(), centre)
	}
}

func intervalSwatch(c canvas, centre vg.Point) {
	c.fill(around(centre, 6), color.NRGBA{128, 128, 128, 70})
	c.StrokeLine2(ruleLine, centre.X, centre.Y-6, centre.X, centre.Y+6)
}

func ruleSwatch(c canvas, centre vg.Point) {
	c.StrokeLine2(ruleLine, centre.X-swatchWidth/2, centre.Y, centre.X+swatchWidth/2, centre.Y)
}

// span is where point i begins and ends along the x axis.
func (m marks) span(i int) (from, to float64) {
	x := scaling(m.panel.XLog)
	if m.edges != nil {
		return x.place(m.edges[i]), x.place(m.edges[i+1])
	}
	middle := x.place(m.x(i)) + m.dodge
	return middle - m.width/2, middle + m.width/2
}

// place is where point i lies along the axes.
func (m marks) place(i int) (x, y float64) {
	from, to := m.span(i)
	return (from + to) / 2, scaling(m.panel.YLog).place(m.Y[i])
}

// pieces cuts a line of n points into short ones that share their ends. The rasteriser's
// time grows with the square of how often one outline crosses a row.
func pieces(n int) iter.Seq2[int, int] {
	const longest = 48
	return func(yield func(from, to int) bool) {
		for from := 0; from < n-1 && yield(from, min(n, from+longest+1)); {
			from += longest
		}
	}
}

// finite also excludes values so large that a range between them would overflow.
func finite(v float64) bool { return math.Abs(v) < 1e300 }

// DataRange implements plot.DataRanger.
func (m *marks) DataRange() (xmin, xmax, ymin, ymax float64) {
	xmin, xmax, ymin, ymax = math.Inf(1), math.Inf(-1), math.Inf(1), math.Inf(-1)
	for i := range m.Y {
		if from, to := m.span(i); finite(from) && finite(to) {
			xmin, xmax = min(xmin, from), max(xmax, to)
		}
	}
	for _, v := range slices.Concat(m.Y, m.Low, m.High) {
		if y := scaling(m.panel.YLog).place(v); finite(y) {
			ymin, ymax = min(ymin, y), max(ymax, y)
		}
	}
	if m.Bars && m.panel.YLog {
		ymin -= 0.3 // so that the least has a height
	} else if m.Bars {
		ymin, ymax = min(ymin, 0), max(ymax, 0)
	}
	return xmin, xmax, ymin, ymax
}

// Plot implements plot.Plotter.
func (m *marks) Plot(c draw.Canvas, p *plot.Plot) {
	toX, toY := p.Transforms(&c)
	height := func(v float64) vg.Length { return toY(min(max(scaling(m.panel.YLog).place(v), p.Y.Min), p.Y.Max)) }
	var line, lows, highs []vg.Point
	flush := func() {
		m.stroke(c, line, lows, highs)
		line, lows, highs = nil, nil, nil
	}
	for i := range m.Y {
		x, y := m.place(i)
		if !finite(x) || !finite(y) {
			flush()
			continue
		}
		point := vg.Point{X: toX(x), Y: height(m.Y[i])}
		line = append(line, point)
		if m.Low != nil && finite(m.Low[i]) && finite(m.High[i]) {
			lows = append(lows, vg.Point{X: point.X, Y: height(m.Low[i])})
			highs = append(highs, vg.Point{X: point.X, Y: height(m.High[i])})
		}
		box := around(point, 5)
		if m.Bars {
			from, to := m.span(i)
			box = vg.Rectangle{Min: vg.Point{X: toX(from), Y: min(height(0), point.Y)}, Max: vg.Point{X: toX(to), Y: max(height(0), point.Y)}}
			m.bar(box)
		}
		if y < p.Y.Min || y > p.Y.Max {
			tip := vg.Length(math.Copysign(6, y-p.Y.Min))
			c.FillPolygon(m.colour(), []vg.Point{{X: point.X - 3, Y: point.Y}, {X: point.X + 3, Y: point.Y}, {X: point.X, Y: point.Y + tip}})
		} else if !m.Bars && (m.Points || len(m.Y) == 1 || len(m.Y) <= mostGlyphs && !m.Dashed) {
			c.DrawGlyphNoClip(m.glyph(), point)
		}
		m.annotate(c, i, point, box)
		if m.Points || m.Bars {
			flush()
		}
	}
	flush()
}

// bar lets histograms that overlap show through each other.
func (m marks) bar(box vg.Rectangle) {
	if m.edges != nil && len(m.panel.Series) > 1 {
		m.on.fill(box, m.faded(140))
	} else {
		m.on.fill(box, m.colour())
	}
}

// stroke draws an unbroken run of points with its band, or a lone one's error bar.
func (m marks) stroke(c draw.Canvas, line, lows, highs []vg.Point) {
	if len(lows) == 1 {
		whisker := draw.LineStyle{Color: m.colour(), Width: 1.4}
		if m.Bars {
			whisker.Color = color.Black
		}
		c.StrokeLines(whisker, append(lows, highs...))
	}
	for from, to := range pieces(len(lows)) {
		outline := slices.Concat(lows[from:to], highs[from:to])
		slices.Reverse(outline[to-from:])
		c.FillPolygon(m.faded(45), outline)
	}
	for from, to := range pieces(len(line)) {
		c.StrokeLines(m.line(), line[from:to])
	}
}

// annotate writes a point's name beside it, and its values on hover.
func (m marks) annotate(c draw.Canvas, i int, point vg.Point, box vg.Rectangle) {
	if m.Labels != nil && len(m.Labels) <= mostNamed {
		style, beside := m.on.style(8), vg.Point{X: 5, Y: 1}
		if point.X > c.Center().X {
			style.XAlign, beside.X = draw.XRight, -5
		}
		c.FillText(style, point.Add(beside), Escape(m.Labels[i]))
	}
	if m.on.tip == nil || i%((len(m.Y)+mostTips-1)/mostTips) != 0 {
		return
	}
	where := fmt.Sprintf("%s %.6g", cmp.Or(m.panel.XLabel, "x"), m.x(i))
	if m.edges != nil {
		where += fmt.Sprintf(" to %.6g", m.edges[i+1])
	} else if len(m.panel.Labels) > 0 {
		where = m.panel.label(m.Series, i)
	} else if m.Labels != nil {
		where = m.Labels[i] + ", " + where
	}
	text := fmt.Sprintf("%s: %.4g", strings.TrimPrefix(m.Name+", "+where, ", "), m.Y[i])
	if m.Low != nil {
		text += fmt.Sprintf(" [%.4g, %.4g]", m.Low[i], m.High[i])
	}
	m.on.tip(box, Escape(text))
}
