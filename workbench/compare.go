package workbench

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/runs"
	"loupe/report"
)

const (
	shownDifferences = 40
	absent           = "(none)"
)

// comparison is a run beside its replay.
type comparison struct {
	old, new *runs.Record
	inputs   map[string]string // the present hash of each recorded input that is on disk
	renamed  []string          // pairs of an output's new path and its old one

	differences []difference
	compared    int
	notes       []string // circumstances, which are not results
}

type difference struct {
	What   string `json:"what"`
	Before string `json:"before"`
	Now    string `json:"now"`
}

func (c *comparison) compare() {
	for _, d := range []difference{
		{"version", c.old.Loupe, c.new.Loupe}, {"device", c.old.Device, c.new.Device}, {"processor", c.old.Processor, c.new.Processor},
	} {
		if d.Before != d.Now {
			c.notes = append(c.notes, fmt.Sprintf("The %s was %s, and is now %s.", d.What, d.Before, d.Now))
		}
	}
	if c.new.Script.Bundled && c.old.Script.SHA256 != c.new.Script.SHA256 {
		c.notes = append(c.notes, "The bundled script has changed. The replay ran the new one.")
	}
	before, now := c.facts(c.old), c.facts(c.new)
	asBefore := strings.NewReplacer(append(c.renamed, filepath.Clean(c.new.Folder), filepath.Clean(c.old.Folder))...)
	later := map[string]string{}
	for path, hash := range c.inputs { // a replay that failed early has not read them all
		if !c.new.Finished() {
			later["input "+path] = hash
		}
	}
	for _, fact := range now {
		later[fact.name] = spell(fact.value, -1)
	}
	earlier := map[string]bool{}
	for _, fact := range before {
		earlier[fact.name] = true
		was := spell(fact.value, -1)
		if is, ok := later[fact.name]; !ok {
			c.differences = append(c.differences, difference{fact.name, was, absent})
		} else if is != was && asBefore.Replace(is) != was {
			c.differences = append(c.differences, difference{fact.name, was, is})
		}
	}
	for _, fact := range now {
		if !earlier[fact.name] {
			c.differences = append(c.differences, difference{fact.name, absent, later[fact.name]})
		}
	}
	c.compared = len(before)
}

// facts lists all that two runs should share, causes before effects.
func (c *comparison) facts(r *runs.Record) leaves {
	var all leaves
	for _, f := range r.Inputs {
		if !r.Owns(f) {
			all = append(all, leaf{"input " + f.Path, f.SHA256})
		}
	}
	seeds, _ := json.Marshal(r.Seeds) // numbers always encode
	for _, group := range []struct {
		name string
		data json.RawMessage
	}{{"parameter", r.Params}, {"seed", seeds}, {"check", r.Checks}, {"metric", r.Metrics}} {
		for _, l := range flatten(group.data) {
			all = append(all, leaf{group.name + " " + l.name, l.value})
		}
	}
	all = append(all, leaf{"status", strings.TrimSuffix(r.Status+": "+r.Error, ": ")})
	for i, f := range r.Tables {
		all = append(all, leaf{fmt.Sprint("table ", i+1), f.SHA256})
	}
	for _, f := range r.Outputs {
		all = append(all, leaf{"file " + f.Path, f.SHA256})
	}
	for _, f := range r.Written {
		all = append(all, leaf{"file " + filepath.Base(f.Path), f.SHA256})
	}
	return all
}

func (c *comparison) String() string {
	var b strings.Builder
	for _, note := range c.notes {
		b.WriteString(report.Escape(note) + "\n")
	}
	if c.Passed() {
		return b.String() + fmt.Sprintf("The replay matches: all %d inputs, parameters, results and files are the same.\n", c.compared)
	}
	t := report.Table{Title: fmt.Sprintf("The replay differs in %d of %d:", len(c.differences), max(c.compared, len(c.differences))),
		Columns: []string{"what", "before", "now"}}
	for _, d := range c.differences[:min(len(c.differences), shownDifferences)] {
		if slices.Contains([]string{"input", "table", "file"}, strings.Fields(d.What)[0]) {
			d.Before, d.Now = fmt.Sprintf("%.12s", d.Before), fmt.Sprintf("%.12s", d.Now)
		}
		t.Rows = append(t.Rows, []any{d.What, fmt.Sprintf("%.70s", d.Before), fmt.Sprintf("%.70s", d.Now)})
	}
	b.WriteString(t.String())
	if len(c.differences) > shownDifferences {
		b.WriteString("--json lists the rest.\n")
	}
	return b.String()
}

func (c *comparison) Passed() bool { return len(c.differences) == 0 }

// JSON is the replay's own outcome, with the differences.
func (c *comparison) JSON(failure error) ([]byte, error) {
	return json.Marshal(struct {
		recorded
		Differences []difference `json:"differences"`
		Notes       []string     `json:"notes"`
	}{outcomeOf(c.new, failure), append([]difference{}, c.differences...), append([]string{}, c.notes...)})
}

// recorded is what --json prints of a record.
type recorded struct {
	Params  json.RawMessage `json:"params"`
	Metrics json.RawMessage `json:"metrics"`
	Checks  json.RawMessage `json:"checks"`
	Error   string          `json:"error,omitempty"`
}

func outcomeOf(r *runs.Record, failure error) recorded {
	o := recorded{r.Params, r.Metrics, r.Checks, r.Error}
	if failure != nil {
		o.Error = failure.Error()
	}
	return o
}
