package probes

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/stats"
)

// MaxClasses is the most classes of a probe.
const MaxClasses = 1000

// classesOf lists the distinct labels, in order. It is nil if they are all 0 or 1.
func classesOf(labels [][]float64) ([]int, error) {
	found := map[int]bool{}
	for _, v := range slices.Concat(labels...) {
		if v < 0 || v > math.MaxInt32 || v != math.Trunc(v) {
			return nil, fmt.Errorf("a label is %g; a classifier wants 0 or 1, or classes as whole numbers from 0", v)
		}
		found[int(v)] = true
	}
	var classes []int
	for class := range found {
		classes = append(classes, class)
	}
	slices.Sort(classes)
	switch last := classes[len(classes)-1]; {
	case last <= 1:
		return nil, nil
	case len(labels) > 1:
		return nil, fmt.Errorf("a label is %d; a classifier of several outputs wants 0 or 1 for each", last)
	case len(classes) > MaxClasses:
		return nil, fmt.Errorf("there are %d classes; the limit is %d", len(classes), MaxClasses)
	}
	return classes, nil
}

// placesAmong gives each label's place among the classes.
func placesAmong(classes []int, labels []float64) ([]int, error) {
	places := make([]int, len(labels))
	for i, v := range labels {
		var known bool
		if places[i], known = slices.BinarySearch(classes, int(v)); !known {
			return nil, fmt.Errorf("a label is %g, which is none of the probe's classes", v)
		}
	}
	return places, nil
}

// fitClasses gives a head for each class. labels has one for each training row.
func (t trainingSet) fitClasses(ctx context.Context, spec Spec, classes []int, labels []float64) ([]head, error) {
	class, err := placesAmong(classes, labels)
	if err != nil {
		return nil, err
	}
	if c := slices.Index(classCounts(class, len(classes)), 0); c >= 0 {
		return nil, fmt.Errorf("no training row is of class %d; use more data, or leave that class out", classes[c])
	}
	d, lastFifth := t.onChannels(t.layout, spec.Channels, new(arena)), validationStart(t.groups)
	heads := make([]head, len(classes))
	pilot, final := selected(spec, len(class), lastFifth, func(rows int) fitter {
		if spec.K == 0 {
			return newSoftmax(d.fetched(new(arena)), class, len(classes), lastFifth)
		}
		best := d.best(d.betweenClasses(class[:rows], len(classes)), spec.width(t.layout), new(arena))
		return newSoftmax(best.fetched(new(arena)), class, len(classes), lastFifth)
	})
	return heads, fitHeads(ctx, spec, pilot, final, heads)
}

// betweenClasses gives each column's variance between the classes of the first rows. It ranks as the ANOVA's F does.
func (d *design) betweenClasses(class []int, classes int) []float32 {
	counts, members := classCounts(class, classes), nn.NewMatrix(classes, len(class))
	for i, c := range class {
		members.Row(c)[i] = float32(1 / math.Sqrt(float64(counts[c])))
	}
	sums, between := nn.NewMatrix(classes, d.z.Cols), make([]float32, d.z.Cols)
	d.combine(sums, members, 0)
	for c := range classes {
		for j, v := range sums.Row(c) {
			between[j] += v * v
		}
	}
	return between
}

// scoreClasses compares logits, by class and row, with each row's class. Classes that no row has are left out of the means.
func (b bootstrap) scoreClasses(groups []int, logits [][]float64, class []int) (Score, error) {
	if slices.Min(class) == slices.Max(class) {
		return Score{}, errOneLabel
	}
	s := b.newScore(groups)
	rows, right, bits := make([][]int, len(logits)), make([]float32, len(class)), make([]float32, len(class))
	row := make([]float64, len(logits))
	s.ranking = &ranking{bootstrap: b, groups: groups}
	logChances := make([][]float64, len(logits))
	for i, c := range class {
		for k := range row {
			row[k] = logits[k][i]
		}
		floats.AddConst(-floats.LogSumExp(row), row)
		for k, v := range row {
			logChances[k] = append(logChances[k], v)
		}
		if floats.MaxIdx(row) == c {
			right[i] = 1
		}
		rows[c], bits[i] = append(rows[c], i), float32(math.Log2(float64(len(row)))+row[c]/math.Ln2)
	}
	var recalls, gains []draws
	for c, own := range rows {
		mean := func(values []float32) draws {
			return b.apply(pick.At(groups, own), func(i int) sums { return sums{1, values[own[i]]} }, func(t sums) float64 { return float64(t[1] / t[0]) })
		}
		recalls, gains = append(recalls, mean(right)), append(gains, mean(bits))
		s.Outputs = append(s.Outputs, recalls[c][0])
		s.ranking.add(logChances[c], func(i int) bool { return class[i] == c })
	}
	s.draws, s.Information = meanOfDefined(recalls), meanOfDefined(gains).estimate()
	s.Estimate, s.Bits = stats.AllowUnseen(s.draws.estimate(), s.Groups), s.Information.Value
	return s, nil
}

// meanOfDefined averages, in each draw, the statistics that are not NaN.
func meanOfDefined(each []draws) draws {
	mean := make(draws, len(each[0]))
	for i := range mean {
		count := 0.0
		for _, d := range each {
			if !math.IsNaN(d[i]) {
				mean[i] += d[i]
				count++
			}
		}
		mean[i] /= count
	}
	return mean
}
