package bindings

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"loupe/internal/files"
	"loupe/internal/runs"
	"loupe/report"
)

// Limits keep a long run's Trace small.
const (
	mostSeeds   = 100     // of one function
	mostPrinted = 1 << 18 // bytes at the start of the output, and as many at its end
)

// Trace is what a run has read, written and shown. It stays empty unless Host.Record is set.
type Trace struct {
	Inputs  []File // as they were when first read
	Outputs []string
	Reliance
	Seeds    map[string][]int
	Parts    []report.Part
	Findings []report.Finding

	known      map[string]bool // inputs and outputs, by absolute path or bundled name
	mu         sync.Mutex      // over the output, which a program may write at any time
	head, tail []byte
	dropped    bool
}

// first reports whether key is new, and remembers it.
func (r *Runtime) first(key string) bool {
	if !r.host.Record || r.Trace.known[key] {
		return false
	}
	if r.Trace.known == nil {
		r.Trace.known = map[string]bool{}
	}
	r.Trace.known[key] = true
	return true
}

func (r *Runtime) noteInput(path string) {
	if !r.host.Record || r.Trace.wrote(files.Absolute(path)) {
		return
	}
	if !exists(path) {
		if r.first("seek " + files.Absolute(path)) {
			r.Trace.Absent = append(r.Trace.Absent, path)
		}
		return
	}
	if !r.first("read " + files.Absolute(path)) {
		return
	}
	if f, err := runs.Hash(path); err == nil {
		r.Trace.Inputs = append(r.Trace.Inputs, f)
	} else { // it is a pipe, a vast folder or a link to nothing
		r.noteUnknown(path)
	}
}

func (r *Runtime) noteRefused(path string, use access) {
	if use == reading && r.first("refuse "+files.Absolute(path)) {
		r.Trace.Refused = append(r.Trace.Refused, path)
	}
}

// noteUnknown says that the result may depend on something that has no hash.
func (r *Runtime) noteUnknown(what string) {
	if r.first("unknown") {
		r.Trace.Unknown = what
	}
}

func (r *Runtime) noteDownload(d runs.Download) {
	if r.first(fmt.Sprint("download ", d)) {
		r.Trace.Downloads = append(r.Trace.Downloads, d)
	}
}

// getenv is Host.Getenv for a variable that may decide the result.
func (r *Runtime) getenv(name string) string {
	value := r.host.Getenv(name)
	if r.first("variable " + name) {
		if r.Trace.Variables == nil {
			r.Trace.Variables = map[string]string{}
		}
		r.Trace.Variables[name] = runs.Sum("", []byte(value)).SHA256
	}
	return value
}

// Relied is the Reliance, without the absent files that the run went on to make.
func (t *Trace) Relied() Reliance {
	relied := t.Reliance
	relied.Absent = slices.DeleteFunc(slices.Clone(t.Absent), func(path string) bool { return t.wrote(files.Absolute(path)) && exists(path) })
	return relied
}

// wrote reports whether the run has written path, or a folder above it.
func (t *Trace) wrote(path string) bool {
	return t.known["write "+path] || (filepath.Dir(path) != path && t.wrote(filepath.Dir(path)))
}

func (r *Runtime) noteBundled(name string, data []byte) {
	if r.first("bundled " + name) {
		f := runs.Sum(name, data)
		f.Bundled = true
		r.Trace.Inputs = append(r.Trace.Inputs, f)
	}
}

func (r *Runtime) noteOutput(path string) {
	if r.first("write " + files.Absolute(path)) {
		r.Trace.Outputs = append(r.Trace.Outputs, path)
	}
}

func (c *call) noteSeed() {
	if !c.host.Record {
		return
	}
	for _, arg := range c.arguments {
		if seed, ok := arg.value.(int); ok && arg.name == "seed" {
			if c.Trace.Seeds == nil {
				c.Trace.Seeds = map[string][]int{}
			}
			if seeds := c.Trace.Seeds[c.fn.name]; len(seeds) < mostSeeds && !slices.Contains(seeds, seed) {
				c.Trace.Seeds[c.fn.name] = append(seeds, seed)
			}
		}
	}
}

func (r *Runtime) notePart(part report.Part) {
	if r.host.Record {
		r.Trace.Parts = append(r.Trace.Parts, part)
	}
}

// noteFile adds a picture or a page to the report, where its name was first used.
func (r *Runtime) noteFile(part report.Part) {
	if r.first("show " + part.File) {
		r.notePart(part)
	} else if i := slices.IndexFunc(r.Trace.Parts, func(p report.Part) bool { return p.File == part.File }); i >= 0 {
		r.Trace.Parts[i] = part
	}
}

// StopRecording leaves the Trace as it is from now on.
func (r *Runtime) StopRecording() { r.host.Record = false }

type transcript struct{ *Runtime }

func (r transcript) Write(text []byte) (int, error) {
	if !r.host.Record {
		return len(text), nil
	}
	t := &r.Trace
	t.mu.Lock()
	defer t.mu.Unlock()
	room := min(len(text), mostPrinted-len(t.head))
	t.head, t.tail = append(t.head, text[:room]...), append(t.tail, text[max(room, len(text)-2*mostPrinted-1):]...)
	if len(t.tail) > 2*mostPrinted {
		t.tail, t.dropped = slices.Clone(t.tail[len(t.tail)-mostPrinted:]), true
	}
	return len(text), nil
}

// Printed is the run's output, without the middle of a long one.
func (t *Trace) Printed() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dropped {
		return string(t.head) + "\n[...]\n" + string(t.tail)
	}
	return string(t.head) + string(t.tail)
}

// table prints a table, and adds it to the report.
func (r *Runtime) table(t report.Table) {
	r.notePart(report.Part{Table: &t})
	if r.host.Display == nil {
		r.print(t.String())
		return
	}
	html, _ := t.HTML() // without it, a notebook shows the text
	r.host.Display(Display{Text: t.String(), HTML: html})
}

// savePage writes a page that report.Page made to the run's folder, and adds it to the report or notebook.
func (r *Runtime) savePage(name string, html []byte) (string, error) {
	return r.saveFoldedPage(name, html, "")
}

// saveFoldedPage has the report hide the page under a heading, if there is one.
func (r *Runtime) saveFoldedPage(name string, html []byte, heading string) (string, error) {
	part := report.Part{File: strings.TrimSuffix(name, ".html") + ".html", Folded: heading}
	path, err := r.inFolder(part.File)
	if err != nil {
		return "", err
	} else if err := files.Write(path, html); err != nil {
		return "", err
	}
	if len(html) <= report.LargestEmbedded {
		part.Page = html
	}
	r.noteFile(part)
	if r.host.Display != nil && part.Page != nil && heading == "" {
		frame, err := report.Frame(part.File, html)
		r.host.Display(Display{Text: path, HTML: frame})
		return path, err
	}
	return path, nil
}
