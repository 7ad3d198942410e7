package report

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"slices"
)

// MaxBins is the most bars in a histogram.
const MaxBins = 1000

// Panel is one pair of axes.
type Panel struct {
	Title, XLabel, YLabel string
	Labels                []string  // names for x = 0, 1, ...; dotted parts common to all are dropped
	YMin, YMax            *float64  // nil fits the data; a point beyond a limit is an arrowhead on it
	XLog, YLog            bool      // equal ratios take equal room
	Rules                 []float64 // horizontal reference lines, such as chance
	Bins                  int       // above 0, each series is a histogram of its Y
	Series                []Series
}

// Series is a line with an optional interval band. A NaN leaves a gap.
type Series struct {
	Name      string
	X         []float64 // nil counts from 0
	Y         []float64
	Low, High []float64    // both nil, or both as long as Y
	Labels    []string     // none, or a name for each point
	Colour    *color.NRGBA // nil takes the palette's next
	Dashed    bool         // for controls
	Points    bool         // separate points with error bars, for values in no order
	Bars      bool

	edges []float64 // of a histogram's bins
}

func (s Series) x(i int) float64 {
	if s.X == nil {
		return float64(i)
	}
	return s.X[i]
}

// prepared checks the panel, and counts its histograms.
func (p Panel) prepared() (Panel, error) {
	switch {
	case len(p.Series) == 0:
		return p, errors.New("a panel needs at least one series")
	case p.YMin != nil && p.YMax != nil && *p.YMin >= *p.YMax:
		return p, fmt.Errorf("the y axis runs from %g to %g: its minimum must be the smaller", *p.YMin, *p.YMax)
	case len(p.Labels) > 0 && (p.XLog || p.Bins > 0):
		return p, errors.New("an x axis of labels can be neither logarithmic nor cut into bins")
	case p.YLog && (p.YMin != nil && *p.YMin <= 0 || p.YMax != nil && *p.YMax <= 0):
		return p, errors.New("the limits of a log axis must be above 0")
	}
	for _, s := range p.Series {
		if err := p.check(s); err != nil {
			return p, err
		}
	}
	if p.Bins > 0 {
		p.Series = p.histograms()
		if p.YLabel == "" {
			p.YLabel = "count"
		}
	}
	return p, nil
}

func (p Panel) check(s Series) error {
	notPositive := func(v float64) bool { return v <= 0 }
	switch n := len(s.Y); {
	case n == 0:
		return fmt.Errorf("series %q has no y values", s.Name)
	case s.X != nil && len(s.X) != n:
		return fmt.Errorf("series %q has %d x values and %d y values", s.Name, len(s.X), n)
	case (s.Low != nil || s.High != nil) && (len(s.Low) != n || len(s.High) != n):
		return fmt.Errorf("series %q has %d y values, %d low and %d high", s.Name, n, len(s.Low), len(s.High))
	case s.X == nil && len(p.Labels) > 0 && len(p.Labels) != n:
		return fmt.Errorf("series %q has %d y values for %d labels", s.Name, n, len(p.Labels))
	case s.Labels != nil && len(s.Labels) != n:
		return fmt.Errorf("series %q has %d y values for its %d labels", s.Name, n, len(s.Labels))
	case s.Bars && s.Points:
		return fmt.Errorf("series %q can be bars or points, but not both", s.Name)
	case p.Bins > 0 && (s.X != nil || s.Low != nil || s.Labels != nil):
		return fmt.Errorf("series %q is counted into bins, so it takes only y", s.Name)
	case p.Bins > 0 && slices.ContainsFunc(s.Y, func(v float64) bool { return !finite(v) || p.XLog && v <= 0 }):
		return fmt.Errorf("series %q has a value that no bin can hold: NaN, an infinity or, on a log axis, one that is not above 0", s.Name)
	case p.Bins > 0:
	case p.XLog && (s.X == nil || slices.ContainsFunc(s.X, notPositive)):
		return fmt.Errorf("series %q needs x values above 0, for a log axis", s.Name)
	case p.YLog && slices.ContainsFunc(s.Y, notPositive):
		return fmt.Errorf("series %q needs y values above 0, for a log axis", s.Name)
	}
	return nil
}

// histograms counts every series into the same bins. Each holds its lower edge, and the last its upper one too.
func (p Panel) histograms() (counted []Series) {
	low, high := math.Inf(1), math.Inf(-1)
	for _, s := range p.Series {
		low, high = min(low, slices.Min(s.Y)), max(high, slices.Max(s.Y))
	}
	axis := scaling(p.XLog)
	from, to := axis.place(low), axis.place(high)
	if from == to {
		from, to = spread(from)
		low, high = axis.value(from), axis.value(to)
	}
	edges := make([]float64, p.Bins+1)
	for i := range edges {
		edges[i] = axis.value(from + (to-from)*float64(i)/float64(p.Bins))
	}
	edges[0], edges[p.Bins] = low, high
	for _, s := range p.Series {
		counts := make([]float64, p.Bins)
		for _, v := range s.Y {
			bin, onEdge := slices.BinarySearch(edges, v)
			if !onEdge {
				bin--
			}
			counts[min(bin, p.Bins-1)]++
		}
		counted = append(counted, Series{Name: s.Name, Colour: s.Colour, X: edges[:p.Bins], Y: counts, Bars: true, edges: edges})
	}
	return counted
}

// spread gives a range around a lone value.
func spread(v float64) (from, to float64) {
	half := max(1, math.Abs(v)) / 2
	return v - half, v + half
}

// scaling says whether an axis is logarithmic.
type scaling bool

// place is where a value lies along the axis.
func (log scaling) place(v float64) float64 {
	if log {
		return math.Log10(max(v, 0))
	}
	return v
}

func (log scaling) value(place float64) float64 {
	if log {
		return math.Pow(10, place)
	}
	return place
}
