package workbench

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/runs"
	"loupe/report"
)

// The most parameters that get a figure, and metrics that get a panel in each.
const (
	plottedAxes    = 3
	plottedMetrics = 6
)

// linkJobs has each row of the jobs' table lead to its report, or else to its log.
func (s *sweep) linkJobs(jobs *report.Table) {
	jobs.Names = len(s.grid)
	for _, j := range s.jobs {
		link := ""
		for _, path := range []string{j.log(), filepath.Join(j.folder, runs.ReportFile)} {
			if relative, err := filepath.Rel(s.out, path); err == nil && exists(path) {
				link = relative
			}
		}
		jobs.Links = append(jobs.Links, link)
		jobs.Failed = append(jobs.Failed, j.record == nil || j.record.Status != runs.Done)
	}
	jobs.Key = "Each row leads to its job's own report. A red row failed a check or did not finish, as its status says."
}

// varying lists the columns of metrics that are numbers, and differ between rows: those with plain names first.
func varying(t report.Table, firstMetric int) (columns []int) {
	for c := firstMetric; c < len(t.Columns); c++ {
		if least, most := extremes(t, c); least >= 0 && estimateAt(t, least, c).Value != estimateAt(t, most, c).Value {
			columns = append(columns, c)
		}
	}
	slices.SortStableFunc(columns, func(a, b int) int { return strings.Count(t.Columns[a], ".") - strings.Count(t.Columns[b], ".") })
	return columns[:min(len(columns), plottedMetrics)]
}

// estimateAt is a cell, with NaN for the parts that it lacks.
func estimateAt(t report.Table, row, column int) report.Estimate {
	e := report.Estimate{Value: math.NaN(), Low: math.NaN(), High: math.NaN()}
	if column < len(t.Rows[row]) {
		switch v := t.Rows[row][column].(type) {
		case float64:
			e.Value = v
		case report.Estimate:
			e = v
		}
	}
	return e
}

// extremes gives the rows of a column's least and greatest numbers, or -1.
func extremes(t report.Table, column int) (least, most int) {
	least, most = -1, -1
	for row := range t.Rows {
		v := estimateAt(t, row, column).Value
		if math.IsNaN(v) {
			continue
		}
		if least < 0 || v < estimateAt(t, least, column).Value {
			least = row
		}
		if most < 0 || v > estimateAt(t, most, column).Value {
			most = row
		}
	}
	return least, most
}

// finding counts the jobs that failed, and gives the range of the first metric that varies.
func (s *sweep) finding(record *runs.Record, jobs report.Table, firstMetric int) report.Finding {
	var varied []string
	for _, a := range s.grid {
		if len(a.values) > 1 {
			varied = append(varied, a.Name)
		}
	}
	f := report.Finding{Asked: summary(record)}
	if varied != nil {
		f.Asked += " How does the result depend on " + strings.Join(varied, " and ") + "?"
	}
	finished, failed := 0, 0
	for _, j := range s.jobs {
		if j.finished() {
			finished++
		}
		if j.finished() && j.record.Status == runs.CheckFailed {
			failed++
		}
	}
	f.Found = fmt.Sprintf("%d of %d jobs finished", finished, len(s.jobs))
	if failed > 0 {
		f.Found += fmt.Sprintf(", and %d failed a check", failed)
	}
	if columns := varying(jobs, firstMetric); len(columns) > 0 {
		at := func(row int) string {
			return fmt.Sprintf("%s (%s)", spell(estimateAt(jobs, row, columns[0]).Value, 3), strings.Join(s.jobs[row].args, " "))
		}
		least, most := extremes(jobs, columns[0])
		f.Found += fmt.Sprintf("; %s runs from %s to %s", jobs.Columns[columns[0]], at(least), at(most))
	}
	f.Found += "."
	return f
}

// plots draws a table's metrics against each of its first columns, which are parameters, with a series for each setting of the others.
func plots(t report.Table, parameters, firstMetric int, source string) (parts []report.Part) {
	var axes []int
	for c := range parameters {
		if slices.ContainsFunc(t.Rows, func(row []any) bool { return row[c] != t.Rows[0][c] }) {
			axes = append(axes, c)
		}
	}
	metrics := varying(t, firstMetric)
	for _, axis := range axes[:min(len(axes), plottedAxes)] {
		figure := report.Figure{Title: "Metrics against " + t.Columns[axis]}
		for _, metric := range metrics {
			figure.Panels = append(figure.Panels, panelOf(t, axes, axis, metric))
		}
		if metrics != nil {
			parts = append(parts, report.Part{Key: "The numbers are in " + source + ".", Draw: func() (template.HTML, error) { return figure.HTML(report.Style{}) }})
		}
	}
	return parts
}

func panelOf(t report.Table, axes []int, axis, metric int) report.Panel {
	const mostSeries = 12
	panel := report.Panel{Title: t.Columns[metric], XLabel: t.Columns[axis]}
	rows, index := make([]int, len(t.Rows)), map[string]int{}
	places := make([]float64, len(t.Rows))
	for r, row := range t.Rows {
		x, isNumber := row[axis].(float64)
		if !isNumber {
			label := fmt.Sprint(row[axis])
			if !slices.Contains(panel.Labels, label) {
				panel.Labels = append(panel.Labels, label)
			}
			x = float64(slices.Index(panel.Labels, label))
		}
		rows[r], places[r] = r, x
	}
	slices.SortStableFunc(rows, func(a, b int) int { return cmp.Compare(places[a], places[b]) })
	panel.XLog = panel.Labels == nil && slices.Min(places) > 0 && slices.Max(places) >= 100*slices.Min(places) && panel.XLabel != "seed"
	for _, r := range rows {
		var others []string
		for _, other := range axes {
			if other != axis {
				others = append(others, t.Columns[other]+"="+spell(t.Rows[r][other], 7))
			}
		}
		name := strings.Join(others, " ")
		if _, known := index[name]; !known {
			index[name] = len(panel.Series)
			panel.Series = append(panel.Series, report.Series{Name: name, Points: panel.Labels != nil || panel.XLabel == "seed"})
		}
		s, e := &panel.Series[index[name]], estimateAt(t, r, metric)
		s.X, s.Y = append(s.X, places[r]), append(s.Y, e.Value)
		s.Low, s.High = append(s.Low, e.Low), append(s.High, e.High)
	}
	if len(panel.Series) > mostSeries { // which no key could tell apart
		all := report.Series{Points: true}
		for _, s := range panel.Series {
			all.X, all.Y = append(all.X, s.X...), append(all.Y, s.Y...)
		}
		panel.Series = []report.Series{all}
	}
	for i, s := range panel.Series {
		if !slices.ContainsFunc(s.Low, func(v float64) bool { return !math.IsNaN(v) }) {
			panel.Series[i].Low, panel.Series[i].High = nil, nil
		}
	}
	return panel
}
