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
	page := runReport(r, trace.Findings...)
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
