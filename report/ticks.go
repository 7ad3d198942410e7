package report

import (
	"image/color"
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg/draw"
)

var ruleLine = draw.LineStyle{Color: color.Black, Width: 0.7}

// backdrop draws a panel's grid and reference lines.
type backdrop struct{ Panel }

// Plot implements plot.Plotter.
func (b backdrop) Plot(c draw.Canvas, p *plot.Plot) {
	toX, toY := p.Transforms(&c)
	grid := draw.LineStyle{Color: color.Gray{Y: 232}, Width: 0.6}
	for _, tick := range p.X.Tick.Marker.Ticks(p.X.Min, p.X.Max) {
		c.StrokeLine2(grid, toX(tick.Value), c.Min.Y, toX(tick.Value), c.Max.Y)
	}
	for _, tick := range p.Y.Tick.Marker.Ticks(p.Y.Min, p.Y.Max) {
		c.StrokeLine2(grid, c.Min.X, toY(tick.Value), c.Max.X, toY(tick.Value))
	}
	for _, rule := range b.Rules {
		if y := scaling(b.YLog).place(rule); y >= p.Y.Min && y <= p.Y.Max {
			c.StrokeLine2(ruleLine, c.Min.X, toY(y), c.Max.X, toY(y))
		}
	}
}

// ticks marks about so many round values of an axis.
type ticks struct {
	log  bool
	most float64
}

// Ticks implements plot.Ticker.
func (t ticks) Ticks(low, high float64) (marked []plot.Tick) {
	axis := scaling(t.log)
	values := multiples(axis.value(low), axis.value(high), t.most)
	if t.log && high-low >= 1 {
		values = decades(low, high, t.most)
	}
	for _, v := range values {
		if at := axis.place(v); finite(at) {
			marked = append(marked, plot.Tick{Value: at, Label: tickLabel(v)})
		}
	}
	return marked
}

// multiples are those in a range of 1, 2 or 5 times a power of ten.
func multiples(low, high, most float64) (values []float64) {
	step := math.Pow(10, math.Floor(math.Log10((high-low)/most)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > most {
			step *= factor
		}
	}
	for i := range int(most) + 1 {
		if v := (math.Ceil(low/step-1e-9) + float64(i)) * step; v <= high+step*1e-9 {
			values = append(values, v)
		}
	}
	return values
}

// decades are the powers of ten between two exponents and, if there are few, their doubles and halves.
func decades(low, high, most float64) (values []float64) {
	factors := []float64{1}
	if 3*(high-low) <= most {
		factors = []float64{1, 2, 5}
	}
	for power := math.Floor(low); power <= high; power += math.Ceil((high - low) / most) {
		for _, factor := range factors {
			if at := power + math.Log10(factor); at >= low-1e-9 && at <= high+1e-9 {
				values = append(values, factor*math.Pow(10, power))
			}
		}
	}
	return values
}

func tickLabel(v float64) string {
	unit, suffix := 1.0, ""
	switch size := math.Abs(v); {
	case size >= 1e6 && size < 1e12:
		unit, suffix = 1e6, "M"
	case size >= 1e3 && size < 1e6:
		unit, suffix = 1e3, "k"
	}
	return strings.Replace(strconv.FormatFloat(v/unit+0, 'g', 10, 64), "e-0", "e-", 1) + suffix
}
