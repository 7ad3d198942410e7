package workbench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"loupe/bindings"
	"loupe/internal/files"
	"loupe/internal/runs"
	"loupe/internal/sandbox"
	"loupe/nn"
	"loupe/report"
)

func (v *invocation) newRecord(s script, args []string, folder string) *runs.Record {
	directory, _ := os.Getwd() // without one, only absolute paths work
	r := &runs.Record{
		Script: runs.Script{Name: s.Name, Bundled: s.bundled, SHA256: runs.Sum("", []byte(s.Source)).SHA256},
		Args:   append([]string{}, args...), Quick: v.quick, Directory: directory, Folder: folder,
		Loupe: version(), Build: build(), Device: v.device, Processor: runtime.GOARCH + " " + nn.Kernels(), Threads: nn.Threads(), Started: time.Now(),
		Seeds: map[string][]int{}, Inputs: []runs.File{}, Tables: []runs.File{}, Outputs: []runs.File{},
	}
	if utf8.ValidString(s.Source) {
		r.Script.Source = s.Source
	} else {
		r.Script.Raw = []byte(s.Source)
	}
	return r
}

// conclude fills in how a run ended.
func conclude(r *runs.Record, result finding, failure error) error {
	r.Seconds = time.Since(r.Started).Round(time.Millisecond).Seconds()
	r.Started = r.Started.UTC().Truncate(time.Second)
	r.Status = runs.Done
	if gpu := nn.Device(); gpu != "cpu" { // asked last, as the answer waits for cuBLAS to load
		r.Processor = gpu
	}
	switch {
	case errors.Is(failure, errInterrupted):
		r.Status, r.Error = runs.Interrupted, failure.Error()
	case failed(failure):
		r.Status, r.Error = runs.Failed, failure.Error()
	case !result.Passed():
		r.Status = runs.CheckFailed
	}
	object, err := result.JSON(nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(object, r) // its params, metrics and checks
}

// save writes a run's tables, report, checks and record.
func (v *invocation) save(r *runs.Record, result finding, trace *bindings.Trace, failure error) error {
	if err := conclude(r, result, failure); err != nil {
		return err
	}
	maps.Copy(r.Seeds, trace.Seeds)
	r.Inputs, r.Reliance = append(r.Inputs, trace.Inputs...), trace.Relied()
	folder, _ := filepath.Abs(r.Folder)
	for _, path := range trace.Outputs {
		long, _ := filepath.Abs(path)
		name, inside := sandbox.Below(folder, long)
		if f, err := runs.Hash(path); err != nil || name == "." {
			continue // named, and never saved
		} else if inside {
			f.Path = filepath.ToSlash(name)
			r.Outputs = append(r.Outputs, f)
		} else {
			r.Written = append(r.Written, f)
		}
	}
	page := runReport(r)
	page.Parts = slices.Clone(trace.Parts)
	if printed := trace.Printed(); printed != "" {
		page.Details = slices.Insert(page.Details, 0, report.Detail{Heading: "Output", Text: printed, Open: len(page.Parts) == 0})
	}
	return v.publish(r, page, []suite{suiteOf(r.Script.Name, r)})
}

// publish writes the record last, so that a folder that has one is complete.
func (v *invocation) publish(r *runs.Record, page report.Run, suites []suite) error {
	for i, part := range page.Parts {
		if part.Table == nil {
			continue
		}
		name, data := cmp.Or(part.File, tableFile(len(r.Tables)+1, part.Table.Title)), part.Table.CSV()
		for stem, n := strings.TrimSuffix(name, ".csv"), 2; exists(filepath.Join(r.Folder, name)); n++ {
			name = fmt.Sprint(stem, "-", n, ".csv")
		}
		if err := files.Write(filepath.Join(r.Folder, name), data); err != nil {
			return err
		}
		page.Parts[i].File, r.Tables = name, append(r.Tables, runs.Sum(name, data))
	}
	html, err := page.HTML()
	if err != nil {
		return err
	}
	path, checks := filepath.Join(r.Folder, runs.ReportFile), junit(suites)
	if err := errors.Join(files.Write(path, html), files.Write(filepath.Join(r.Folder, runs.JUnitFile), checks)); err != nil {
		return err
	}
	if err := r.Save(r.Folder); err != nil {
		return err
	}
	fmt.Fprintln(v.Err, "Report:", report.Escape(path))
	if v.junit == "" {
		return nil
	}
	keeper := files.Watch(func(path string) error { return bindings.KeepReplaced(&v.shelf, r.Folder, path, io.Discard) })
	defer keeper.Stop()
	keeper.Cover(v.junit)
	return files.Write(v.junit, checks)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

var plainWord = regexp.MustCompile(`[a-z0-9]+`)

func tableFile(number int, title string) string {
	name := strings.Join(append([]string{fmt.Sprint("table-", number)}, plainWord.FindAllString(strings.ToLower(title), 4)...), "-")
	return name[:min(len(name), 60)] + ".csv"
}

// commandLine is for people to read, not for a shell.
func commandLine(r *runs.Record) string {
	words := []string{"loupe"}
	if r.Sweep {
		words = append(words, "sweep")
	}
	words = append(words, r.Script.Name)
	if r.Script.Bundled {
		words[len(words)-1] = strings.TrimSuffix(r.Script.Name, ".lua")
	}
	words = append(words, r.Args...)
	if r.Quick {
		words = append(words, "--quick")
	}
	return strings.Join(words, " ")
}

// runReport is the part of a report that the record holds.
func runReport(r *runs.Record) report.Run {
	page := report.Run{Title: commandLine(r), Folder: r.Folder, Checks: checksOf(r), Bad: r.Status != runs.Done}
	page.Good = !page.Bad && len(page.Checks) > 0
	metrics := flatten(r.Metrics)
	verdict, _ := metrics.get("verdict").(string)
	page.Reason, _ = metrics.get("reason").(string)
	switch {
	case r.Status == runs.Interrupted:
		page.Verdict, page.Reason = "Interrupted", ""
	case !r.Finished():
		page.Verdict, page.Reason = "Stopped by an error", r.Error
	case verdict != "":
		page.Verdict = "Verdict: " + verdict
	case page.Bad:
		page.Verdict = "A check failed"
	case page.Good:
		page.Verdict = "Every check passed"
	default:
		page.Verdict = "Done, with no checks"
	}

	facts := leaves{{"started", r.Started.Format(time.RFC3339)}, {"seconds", r.Seconds}, {"version", r.Loupe},
		{"device", fmt.Sprintf("%s (%s, threads: %d)", r.Device, r.Processor, r.Threads)}, {"sandbox", !r.Trusted}, {"script", r.Script.SHA256}}
	for _, name := range slices.Sorted(maps.Keys(r.Seeds)) {
		facts = append(facts, leaf{"seeds of " + name, strings.Trim(fmt.Sprint(r.Seeds[name]), "[]")})
	}
	for _, f := range r.Inputs {
		facts = append(facts, leaf{"read " + f.Path, f.SHA256})
	}
	for _, f := range slices.Concat(r.Outputs, r.Written) {
		facts = append(facts, leaf{"wrote " + f.Path, f.SHA256})
	}
	for _, d := range []report.Detail{
		{Heading: "Metrics", Table: metrics.table()}, {Heading: "Parameters", Table: flatten(r.Params).table()}, {Heading: "Record", Table: facts.table()},
	} {
		if len(d.Table.Rows) > 0 {
			page.Details = append(page.Details, d)
		}
	}
	page.Details = append(page.Details, report.Detail{Heading: "Script", Text: r.Script.Text()})
	return page
}

func checksOf(r *runs.Record) []report.Check {
	var checks []report.Check
	for _, check := range flatten(r.Checks) {
		checks = append(checks, report.Check{Name: check.name, Passed: check.value == true})
	}
	return checks
}
