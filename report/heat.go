package report

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// MaxCells is the most values in one heat map.
const MaxCells = 1 << 24

// Heat is a matrix shown as colours: blue to red about 0 if its range spans 0,
// and otherwise dark to bright. A NaN is grey.
type Heat struct {
	Rows, Cols       int
	Values           []float32 // by row, top first
	Min, Max         *float64  // nil fits the data
	XLabels, YLabels []string  // none, or one for each column and row
	XLabel, YLabel   string
	Colours          []color.NRGBA // from the least value to the greatest; none, or at least two
}

func (h *Heat) check() error {
	switch {
	case h.Rows < 1 || h.Cols < 1 || len(h.Values) != h.Rows*h.Cols || len(h.Values) > MaxCells:
		return fmt.Errorf("a heat map holds 1 to %d values, not %d in %d rows of %d", MaxCells, len(h.Values), h.Rows, h.Cols)
	case h.XLabels != nil && len(h.XLabels) != h.Cols:
		return fmt.Errorf("there are %d x labels for %d columns", len(h.XLabels), h.Cols)
	case h.YLabels != nil && len(h.YLabels) != h.Rows:
		return fmt.Errorf("there are %d y labels for %d rows", len(h.YLabels), h.Rows)
	case len(h.Colours) == 1:
		return errors.New("a scale needs at least two colours")
	case h.Min != nil && h.Max != nil && *h.Min >= *h.Max:
		return fmt.Errorf("the colours run from %g to %g: the minimum must be the smaller", *h.Min, *h.Max)
	}
	return nil
}

// scale is the range of values that the colours cover.
type scale struct {
	low, high float64
	ramp      []color.NRGBA
}

func (h *Heat) scale() scale {
	s := scale{ramp: h.Colours}
	for _, v := range h.Values {
		if finite(float64(v)) {
			s.low, s.high = min(s.low, float64(v)), max(s.high, float64(v))
		}
	}
	if s.low < 0 {
		s.high = max(s.high, -s.low)
		s.low = -s.high
	}
	if h.Min != nil {
		s.low = *h.Min
	}
	if h.Max != nil {
		s.high = *h.Max
	}
	if s.high <= s.low && h.Max != nil {
		s.low = s.high - max(1, math.Abs(s.high)/1e6)
	} else if s.high <= s.low {
		s.high = s.low + max(1, math.Abs(s.low)/1e6)
	}
	return s
}

func (s scale) signed() bool { return s.low < 0 && s.high > 0 }

// share places v from 0 to 1, or on a signed scale from -1 to 1.
func (s scale) share(v float64) float64 {
	v = min(max(v, s.low), s.high)
	if s.signed() {
		return v / max(s.high, -s.low)
	}
	return (v - s.low) / (s.high - s.low)
}

// Both ramps change steadily in lightness, and stay readable under colour blindness.
var (
	rising    = []color.NRGBA{{20, 12, 60, 255}, {70, 50, 130, 255}, {40, 130, 145, 255}, {90, 195, 100, 255}, {252, 232, 50, 255}}
	diverging = []color.NRGBA{{25, 85, 165, 255}, {125, 180, 215, 255}, {247, 247, 247, 255}, {240, 150, 115, 255}, {175, 25, 40, 255}}
)

func (s scale) colour(v float64) color.NRGBA {
	if math.IsNaN(v) {
		return color.NRGBA{160, 160, 160, 255}
	}
	ramp, at := rising, s.share(v)
	if s.signed() {
		ramp, at = diverging, (at+1)/2
	}
	if len(s.ramp) > 0 {
		ramp = s.ramp
	}
	at *= float64(len(ramp) - 1)
	i := min(int(at), len(ramp)-2)
	mix := func(a, b uint8) uint8 { return uint8(float64(a) + (float64(b)-float64(a))*(at-float64(i)) + 0.5) }
	return color.NRGBA{mix(ramp[i].R, ramp[i+1].R), mix(ramp[i].G, ramp[i+1].G), mix(ramp[i].B, ramp[i+1].B), 255}
}

// shrunk has at most the rows and columns given. Each cell keeps the value of
// greatest size among those that it covers, so that no peak is lost.
func (h *Heat) shrunk(rows, cols int) (values []float64, r, c int) {
	r, c = min(rows, h.Rows), min(cols, h.Cols)
	values = make([]float64, r*c)
	for i, v := range h.Values {
		if cell := &values[i/h.Cols*r/h.Rows*c+i%h.Cols*c/h.Cols]; !(math.Abs(float64(v)) <= math.Abs(*cell)) && !math.IsNaN(*cell) {
			*cell = float64(v)
		}
	}
	return values, r, c
}

const (
	labelSize = 9
	labelStep = vg.Length(11)
	barHeight = vg.Length(5)
	barRoom   = 3*barHeight + labelStep
)

func (p *pen) widest(labels []string) (width vg.Length) {
	if len(labels) > 0 {
		for _, label := range shorten(labels) {
			width = max(width, p.style(labelSize).Width(label))
		}
	}
	return width
}

// upright reports whether the x labels must be turned to fit.
func (h *Heat) upright(p *pen, width vg.Length) bool {
	return p.widest(h.XLabels)+3 > max(width/vg.Length(h.Cols), 2*labelStep)
}

func (h *Heat) frame(p *pen, side vg.Length, stretch vg.Point, over bool) frame {
	f := frame{width: side, height: side, below: barRoom}
	if !over && (h.XLabels != nil || h.YLabels != nil || h.Rows != h.Cols) {
		fit := func(n int) vg.Length {
			return max(min(vg.Length(n)*30, side*1.5), min(vg.Length(n)*labelStep, side*2.5))
		}
		f.width, f.height = max(fit(h.Cols), side/2), fit(h.Rows)
	}
	f.width, f.height = f.width*stretch.X, f.height*stretch.Y
	if h.YLabels != nil {
		f.left = p.widest(h.YLabels) + 4
	}
	if h.upright(p, f.width) {
		f.below += p.widest(h.XLabels) + 3
	} else if h.XLabels != nil {
		f.below += labelStep + 3
	}
	if h.YLabel != "" {
		f.left += lineHeight
	}
	if h.XLabel != "" {
		f.below += lineHeight * 0.8
	}
	return f
}

// draw paints h in box. Over a picture, small values are clear.
func (h *Heat) draw(c canvas, box vg.Rectangle, f frame, over bool) {
	s := h.scale()
	values, rows, cols := h.shrunk(int(f.height.Dots(DotsPerInch)), int(f.width.Dots(DotsPerInch)))
	img := image.NewNRGBA(image.Rect(0, 0, cols, rows))
	for i, v := range values {
		shade := s.colour(v)
		if over && !math.IsNaN(v) {
			shade.A = uint8(215 * math.Pow(math.Abs(s.share(v)), 0.7))
		}
		img.SetNRGBA(i%cols, i/cols, shade)
	}
	c.DrawImage(box, img)
	if c.tip != nil {
		h.tips(c, box)
	}
	if !over {
		h.annotate(c, box, s)
	}
	h.label(c, box, f)

	const shades = 64
	bar := image.NewNRGBA(image.Rect(0, 0, shades, 1))
	for x := range shades {
		bar.SetNRGBA(x, 0, s.colour(s.low+(s.high-s.low)*float64(x)/(shades-1)))
	}
	top, style := box.Min.Y-f.below+barRoom-barHeight, c.style(labelSize-1)
	c.DrawImage(vg.Rectangle{Min: vg.Point{X: box.Min.X, Y: top - barHeight}, Max: vg.Point{X: box.Max.X, Y: top}}, bar)
	style.YAlign = draw.YTop
	c.FillText(style, vg.Point{X: box.Min.X, Y: top - barHeight - 1}, brief(s.low))
	style.XAlign = draw.XRight
	c.FillText(style, vg.Point{X: box.Max.X, Y: top - barHeight - 1}, brief(s.high))
	if f.width > 1.2*vg.Inch {
		style.XAlign = draw.XCenter
		c.FillText(style, vg.Point{X: (box.Min.X + box.Max.X) / 2, Y: top - barHeight - 1}, brief(s.low/2+s.high/2))
	}
}

// names gives the labels of value i's row and column, or else their numbers.
func (h *Heat) names(i int) (row, column any) {
	return cmp.Or(item(h.YLabels, i/h.Cols), any(i/h.Cols)), cmp.Or(item(h.XLabels, i%h.Cols), any(i%h.Cols))
}

func (h *Heat) tips(c canvas, box vg.Rectangle) {
	half := vg.Point{X: box.Size().X / vg.Length(2*h.Cols), Y: box.Size().Y / vg.Length(2*h.Rows)}
	for i, v := range h.Values {
		centre := h.centre(box, i/h.Cols, i%h.Cols)
		row, column := h.names(i)
		c.tip(vg.Rectangle{Min: centre.Sub(half), Max: centre.Add(half)},
			Escape(fmt.Sprintf("%s %v, %s %v: %.4g", cmp.Or(h.YLabel, "row"), row, cmp.Or(h.XLabel, "column"), column, v)))
	}
}

func brief(v float64) string { return strconv.FormatFloat(v+0, 'g', 3, 64) }

func (h *Heat) centre(box vg.Rectangle, row, col int) vg.Point {
	size := box.Size()
	return vg.Point{X: box.Min.X + size.X*(vg.Length(col)+0.5)/vg.Length(h.Cols), Y: box.Max.Y - size.Y*(vg.Length(row)+0.5)/vg.Length(h.Rows)}
}

// annotate writes each value in its cell, if there is room.
func (h *Heat) annotate(c canvas, box vg.Rectangle, s scale) {
	if size := box.Size(); size.X < 28*vg.Length(h.Cols) || size.Y < labelStep*vg.Length(h.Rows) || h.XLabels == nil && h.YLabels == nil {
		return
	}
	style, largest := c.style(labelSize-1), max(s.high, -s.low)
	style.XAlign, style.YAlign = draw.XCenter, draw.YCenter
	for i, v := range h.Values {
		text := strconv.FormatFloat(float64(v), 'g', 2, 32)
		if largest >= 0.1 && largest < 1e4 {
			text = strconv.FormatFloat(float64(v), 'f', max(0, min(2, 2-int(math.Log10(largest)))), 32)
		}
		// A page in dark mode would lighten black.
		style.Color = color.Gray{Y: 1}
		if grey(s.colour(float64(v))) < 120 {
			style.Color = color.White
		}
		c.FillText(style, h.centre(box, i/h.Cols, i%h.Cols), text)
	}
}

func (h *Heat) label(c canvas, box vg.Rectangle, f frame) {
	every := func(n int, room, step vg.Length) int { return int(math.Ceil(float64(vg.Length(n)*step/room) - 1e-6)) }
	style := c.style(labelSize)
	style.XAlign, style.YAlign = draw.XRight, draw.YCenter
	if h.YLabels != nil {
		for i, labels := 0, shorten(h.YLabels); i < h.Rows; i += every(h.Rows, f.height, labelStep) {
			c.FillText(style, vg.Point{X: box.Min.X - 4, Y: h.centre(box, i, 0).Y}, labels[i])
		}
	}
	if h.XLabels != nil {
		step := labelStep
		style.Rotation = math.Pi / 2
		if !h.upright(c.pen, f.width) {
			style.Rotation, style.XAlign, style.YAlign, step = 0, draw.XCenter, draw.YTop, c.widest(h.XLabels)+3
		}
		for i, labels := 0, shorten(h.XLabels); i < h.Cols; i += every(h.Cols, f.width, step) {
			c.FillText(style, vg.Point{X: h.centre(box, 0, i).X, Y: box.Min.Y - 3}, labels[i])
		}
	}
	style = c.style(10)
	style.XAlign = draw.XCenter
	c.FillText(style, vg.Point{X: (box.Min.X + box.Max.X) / 2, Y: box.Min.Y - f.below + barRoom}, Escape(h.XLabel))
	style.Rotation, style.YAlign = math.Pi/2, draw.YTop
	c.FillText(style, vg.Point{X: box.Min.X - f.left, Y: (box.Min.Y + box.Max.Y) / 2}, Escape(h.YLabel))
}
