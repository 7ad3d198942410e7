package workbench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"loupe/internal/runs"
	"loupe/report"
)

const (
	printedRows    = 50
	printedMetrics = 3
	listedFailures = 10
)

// merged is the result of a sweep.
type merged struct {
	params map[string][]any
	jobs   []mergedJob
	checks map[string]bool // passed in every job that made it
	ran    int
}

type mergedJob struct {
	Status string `json:"status"`
	recorded
}

func (m *merged) Passed() bool {
	return !slices.ContainsFunc(m.jobs, func(j mergedJob) bool { return j.Status == runs.CheckFailed })
}

func (m *merged) JSON(failure error) ([]byte, error) {
	object := map[string]any{"params": m.params, "metrics": map[string]any{"jobs": m.jobs, "ran": m.ran}, "checks": m.checks}
	if failure != nil {
		object["error"] = failure.Error()
	}
	return json.Marshal(object)
}

// merge gathers the jobs' records into the sweep's tables, report and record.
func (s *sweep) merge(ctx context.Context, record *runs.Record, ran int, failure error) error {
	missing, _ := s.missing(ctx)
	m := &merged{params: map[string][]any{}, checks: map[string]bool{}, ran: ran}
	for _, a := range s.grid {
		for _, value := range a.values {
			m.params[a.Name] = append(m.params[a.Name], a.cell(value))
		}
	}
	var suites []suite
	var trouble []string
	for _, j := range s.jobs {
		r := cmp.Or(j.record, &runs.Record{Status: "missing"})
		m.jobs = append(m.jobs, mergedJob{r.Status, outcomeOf(r, nil)})
		suites = append(suites, suiteOf(strings.Join(append([]string{s.script.Name}, j.args...), " "), r))
		for _, check := range checksOf(r) {
			passed, seen := m.checks[check.Name]
			m.checks[check.Name] = check.Passed && (passed || !seen)
		}
		if !j.finished() && len(trouble) < listedFailures {
			trouble = append(trouble, fmt.Sprintf("%s: %s (see %s)", strings.Join(j.args, " "), cmp.Or(r.Error, "it left no record"), j.log()))
		}
	}
	if failure == nil && missing != nil {
		failure = fmt.Errorf("%d of %d jobs did not finish; the same command runs only those again\n%s", len(missing), len(s.jobs), strings.Join(trouble, "\n"))
	}
	s.result = m
	if err := conclude(record, m, failure); err != nil {
		return err
	}

	table, firstMetric := s.table()
	facts := *record
	facts.Metrics = nil // the table has them
	page := runReport(&facts, s.finding(record, table, firstMetric))
	out := s.host("").Out
	fmt.Fprint(out, brief(table, firstMetric))
	s.linkJobs(&table)
	if means, first := s.meansOverSeeds(table, firstMetric); len(means.Columns) > first {
		means.Names = first - 1
		page.Parts = append(plots(means, first-1, first, "means.csv"), report.Part{Table: &means, File: "means.csv"})
		fmt.Fprint(out, "\n", brief(means, first))
	}
	if len(page.Parts) < 2 { // only the seed varies, or it does not
		page.Parts = append(plots(table, len(s.grid), firstMetric, "sweep.csv"), page.Parts...)
	}
	page.Parts = append(page.Parts, report.Part{Table: &table, File: "sweep.csv"})
	if err := s.shelf.SetAside(s.out); err != nil {
		return err
	}
	return cmp.Or(s.publish(record, page, suites), failure)
}

// table has a row for each job: its parameters, its status, then the metrics and checks of all.
func (s *sweep) table() (t report.Table, firstMetric int) {
	t = report.Table{Title: "Jobs", Digits: 3}
	for _, a := range s.grid {
		t.Columns = append(t.Columns, a.Name)
	}
	t.Columns = append(t.Columns, "status")
	firstMetric = len(t.Columns)
	columns := map[string]int{}
	for _, j := range s.jobs {
		var row []any
		for i, a := range s.grid {
			row = append(row, a.cell(j.point[i]))
		}
		row = append(row, "missing")
		if j.record != nil {
			row[len(s.grid)] = j.record.Status
		}
		if j.finished() {
			results := flatten(j.record.Metrics)
			for _, check := range checksOf(j.record) {
				results = append(results, leaf{"check: " + check.Name, check.Passed})
			}
			for _, l := range results {
				if slices.Contains(t.Columns[:firstMetric], l.name) {
					l.name = "metric: " + l.name
				}
				if columns[l.name] == 0 {
					columns[l.name], t.Columns = len(t.Columns), append(t.Columns, l.name)
				}
				row = append(row, make([]any, len(t.Columns)-len(row))...)
				row[columns[l.name]] = l.value
			}
		}
		t.Rows = append(t.Rows, row)
	}
	return t, firstMetric
}

// meansOverSeeds averages the finished jobs that differ only in seed. A metric that
// one of them lacks is left blank, since the rest would be a biased sample.
func (s *sweep) meansOverSeeds(jobs report.Table, firstMetric int) (t report.Table, first int) {
	seed := slices.IndexFunc(s.grid, func(a axis) bool { return a.Name == "seed" && len(a.values) > 1 })
	if seed < 0 {
		return t, 0
	}
	t = report.Table{Title: "Means over seeds, with 95% intervals", Digits: 3, Key: "A metric is blank where a job lacks it.",
		Columns: append(slices.Delete(slices.Clone(jobs.Columns[:len(s.grid)]), seed, seed+1), "seeds")}
	first = len(t.Columns)
	var groups [][][]any
	index := map[string]int{}
	for i, row := range jobs.Rows {
		others := slices.Delete(slices.Clone(row[:len(s.grid)]), seed, seed+1)
		key := fmt.Sprintf("%#v", others)
		if _, ok := index[key]; !ok {
			index[key], groups, t.Rows = len(groups), append(groups, nil), append(t.Rows, others)
		}
		if s.jobs[i].finished() {
			groups[index[key]] = append(groups[index[key]], row)
		}
	}
	for g, rows := range groups {
		t.Rows[g] = append(t.Rows[g], float64(len(rows)))
	}
	for c := firstMetric; c < len(jobs.Columns); c++ {
		means := make([]any, len(groups))
		for g, rows := range groups {
			means[g] = meanOf(rows, c)
		}
		if slices.ContainsFunc(means, func(mean any) bool { return mean != nil }) {
			t.Columns = append(t.Columns, jobs.Columns[c])
			for g, mean := range means {
				t.Rows[g] = append(t.Rows[g], mean)
			}
		}
	}
	return t, first
}

// meanOf gives column c's mean with Student's interval, or nil.
func meanOf(rows [][]any, c int) any {
	var values []float64
	for _, row := range rows {
		if c >= len(row) {
			return nil
		}
		switch v := row[c].(type) {
		case float64:
			values = append(values, v)
		case report.Estimate:
			values = append(values, v.Value)
		default:
			return nil
		}
	}
	n := float64(len(values))
	if n < 2 {
		return nil
	}
	mean, deviation := stat.MeanStdDev(values, nil)
	half := distuv.StudentsT{Sigma: 1, Nu: n - 1}.Quantile(0.975) * deviation / math.Sqrt(n)
	return report.Estimate{Value: mean, Low: mean - half, High: mean + half}
}

// brief is as much of a table as suits a terminal: its first rows, and its first metrics that are not prose.
func brief(t report.Table, firstMetric int) string {
	rows := t.Rows[:min(len(t.Rows), printedRows)]
	short := report.Table{Title: t.Title, Digits: t.Digits, Rows: make([][]any, len(rows))}
	for c, name := range t.Columns {
		prose := slices.ContainsFunc(rows, func(row []any) bool {
			text, _ := append(row[min(c, len(row)):len(row):len(row)], nil)[0].(string)
			return len(text) > 24
		})
		if c >= firstMetric && (prose || len(short.Columns) == firstMetric+printedMetrics) {
			continue
		}
		short.Columns = append(short.Columns, name)
		for r, row := range rows {
			if c < len(row) {
				short.Rows[r] = append(short.Rows[r], row[c])
			}
		}
	}
	if len(rows) < len(t.Rows) || len(short.Columns) < len(t.Columns) {
		return short.String() + fmt.Sprintf("The CSV file has the whole table (%d by %d).\n", len(t.Rows), len(t.Columns))
	}
	return short.String()
}
