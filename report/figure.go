package report

import (
	"cmp"
	"fmt"
	"html/template"
	"image"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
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

const (
	panelWidth  = 5.6 * vg.Inch
	panelHeight = 3.6 * vg.Inch
	margin      = vg.Length(10)
	lineHeight  = vg.Length(18)
)

// Draw renders the figure in the default style.
func (f Figure) Draw() (image.Image, error) { return pixelsOf(f) }

// chart is a panel, ready to draw.
type chart struct {
	Panel
	plot      *plot.Plot
	marks     []marks
	labelRoom vg.Length // the height that slanted labels add
}

// charts prepares the panels, each for a width, and lists the marks that have names.
func (f Figure) charts(p *pen, width vg.Length) (charts []chart, named []marks, err error) {
	if len(f.Panels) == 0 || len(f.Panels) > MaxPanels {
		return nil, nil, fmt.Errorf("a figure has 1 to %d panels, not %d", MaxPanels, len(f.Panels))
	}
	for _, panel := range f.Panels {
		if panel, err = panel.prepared(); err != nil {
			return nil, nil, err
		}
		c := chart{Panel: panel, marks: panel.marks()}
		c.plot, c.labelRoom = panel.axes(p, width)
		for i := range c.marks {
			m := &c.marks[i]
			if m.Name != "" {
				m.style = slices.IndexFunc(named, func(other marks) bool { return other.Name == m.Name })
				if m.style < 0 {
					m.style = len(named)
					named = append(named, *m)
				}
				m.Colour = cmp.Or(m.Colour, named[m.style].Colour)
			}
			c.plot.Add(m)
		}
		panel.limit(c.plot)
		charts = append(charts, c)
	}
	return charts, named, nil
}

func (ch chart) draw(c canvas, area draw.Canvas) {
	for i := range ch.marks {
		ch.marks[i].on = c
	}
	ch.plot.Draw(area)
}

func keyOf(named []marks) (k key) {
	for _, m := range named {
		k = append(k, keyEntry{m.Name, m.swatch})
	}
	return k
}

func (f Figure) layout(p *pen, size vg.Point) (scene, error) {
	across := max(1, min(len(f.Panels), cmp.Or(f.Across, 3)))
	down := (len(f.Panels) + across - 1) / across
	size.X = cmp.Or(size.X, max(vg.Length(across), 1.3)*panelWidth)
	each := min(size.X/vg.Length(across), panelWidth)
	charts, named, err := f.charts(p, each)
	if err != nil {
		return scene{}, err
	}
	head, paintHead := keyOf(named).heading(p, f.Title, size.X)
	var labelRoom vg.Length
	for _, c := range charts {
		labelRoom = max(labelRoom, c.labelRoom)
	}
	size.Y = cmp.Or(size.Y, head+vg.Length(down)*(max(each*panelHeight/panelWidth, 2*vg.Inch)+labelRoom))
	if each < 1.4*vg.Inch || (size.Y-head)/vg.Length(down)-labelRoom < 1.1*vg.Inch {
		return scene{}, tooSmall(len(charts))
	}
	return scene{size, func(c canvas) {
		paintHead(c)
		tiles := draw.Tiles{Rows: down, Cols: across, PadX: 2 * margin, PadY: 2 * margin,
			PadTop: head + margin/2, PadBottom: margin / 2, PadLeft: margin / 2, PadRight: margin}
		for i, chart := range charts {
			chart.draw(c, tiles.At(c.Canvas, i%across, i/across))
		}
	}}, nil
}

// HTML gives each panel by itself, small enough for a phone, so that a page can set as many in a row as fit.
func (f Figure) HTML(s Style) (template.HTML, error) {
	const width, height = 4.7 * vg.Inch, 3.1 * vg.Inch
	p := newPen(s.Font, ".svg")
	charts, named, err := f.charts(p, width)
	if err != nil {
		return "", err
	}
	shown := shownDrawing{Title: f.Title, Key: keyOf(named).shown(p), Class: "plots"}
	var intervals, rules bool
	for _, chart := range charts {
		chart.plot.Title.Text = ""
		name := &chart.plot.Y.Label
		name.TextStyle = fitted(name.TextStyle, name.Text, height-3*margin)
		paint := func(c canvas) { chart.draw(c, draw.Crop(c.Canvas, 2, -margin, 2, -margin)) }
		label := "A plot of " + cmp.Or(chart.YLabel, chart.Title, f.Title, "values")
		shown.Panels = append(shown.Panels, shownPanel{Title: chart.Title, Drawn: scene{vg.Point{X: width, Y: height + chart.labelRoom}, paint}.inline(p, label)})
		intervals = intervals || slices.ContainsFunc(chart.Series, func(s Series) bool { return s.Low != nil })
		rules = rules || len(chart.Rules) > 0
	}
	if intervals {
		shown.Key = append(shown.Key, key{{"bands and whiskers: intervals", intervalSwatch}}.shown(p)...)
	}
	if rules {
		shown.Key = append(shown.Key, key{{"reference level", ruleSwatch}}.shown(p)...)
	}
	return part("drawing", shown)
}

// axes returns the empty panel, and the height that its slanted labels add.
func (p Panel) axes(pen *pen, width vg.Length) (*plot.Plot, vg.Length) {
	q := plot.New()
	q.BackgroundColor = nil
	q.Title.Text, q.X.Label.Text, q.Y.Label.Text = Escape(p.Title), Escape(p.XLabel), Escape(p.YLabel)
	q.Title.Padding = 6
	write := func(style *draw.TextStyle, size vg.Length) { style.Font, style.Handler = pen.style(size).Font, pen }
	write(&q.Title.TextStyle, fitted(pen.style(12), q.Title.Text, width-2*margin).Font.Size)
	for axis, log := range map[*plot.Axis]bool{&q.X: p.XLog, &q.Y: p.YLog} {
		write(&axis.Label.TextStyle, FontSize)
		write(&axis.Tick.Label, 9.5)
		axis.Tick.Length = 4
		axis.Tick.Marker = ticks{log: log, most: min(max(float64(width/40), 4), 8)}
	}
	q.Add(backdrop{p})
	if len(p.Labels) == 0 {
		return q, 0
	}
	mostLabels := max(1, int(width/9.6))
	var named plot.ConstantTicks
	var widest vg.Length
	for i, label := range shorten(p.Labels) {
		if i%((len(p.Labels)+mostLabels-1)/mostLabels) == 0 {
			named = append(named, plot.Tick{Value: float64(i), Label: label})
			widest = max(widest, q.X.Tick.Label.Width(label))
		}
	}
	q.X.Tick.Marker = named
	q.X.Min, q.X.Max = -0.5, float64(len(p.Labels))-0.5
	if widest*vg.Length(len(named)) < 0.75*width {
		return q, 0
	}
	for i := range named {
		named[i].Label += "  " // clear of the axis
	}
	style := &q.X.Tick.Label
	style.Rotation, style.XAlign, style.YAlign = math.Pi/3, draw.XRight, draw.YCenter
	if len(named) > mostLabels*2/3 {
		style.Rotation, style.Font.Size = math.Pi/2, 8
	}
	return q, widest * 0.85
}

// limit fixes the ranges of q, once its series have been added.
func (p Panel) limit(q *plot.Plot) {
	y := scaling(p.YLog)
	for _, rule := range p.Rules {
		if at := y.place(rule); finite(at) {
			q.Y.Min, q.Y.Max = min(q.Y.Min, at), max(q.Y.Max, at)
		}
	}
	for _, axis := range []*plot.Axis{&q.X, &q.Y} {
		if axis.Min > axis.Max {
			axis.Min, axis.Max = 0, 1
		} else if axis.Min == axis.Max {
			axis.Min, axis.Max = spread(axis.Min)
		}
	}
	room := (q.Y.Max - q.Y.Min) / 25
	if q.Y.Min != 0 || p.YLog || !slices.ContainsFunc(p.Series, func(s Series) bool { return s.Bars }) {
		q.Y.Min -= room
	}
	q.Y.Max += room
	if p.YMin != nil {
		q.Y.Min = y.place(*p.YMin)
		q.Y.Max = max(q.Y.Max, q.Y.Min+room)
	}
	if p.YMax != nil {
		q.Y.Max = y.place(*p.YMax)
		if p.YMin == nil {
			q.Y.Min = min(q.Y.Min, q.Y.Max-room)
		}
	}
}

// label names point i of a series, or is empty.
func (p Panel) label(s Series, i int) string {
	if s.Labels != nil {
		return s.Labels[i]
	}
	if at := math.Round(s.x(i)); at >= 0 && at < float64(len(p.Labels)) {
		return p.Labels[int(at)]
	}
	return ""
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
