package bindings

import (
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
	Inputs  []runs.File // as they were when first read
	Outputs []string
	Seeds   map[string][]int
	Parts   []report.Part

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

func absolute(path string) string {
	long, _ := filepath.Abs(path) // it fails only where relative paths cannot be opened either
	return long
}

func (r *Runtime) noteInput(path string) {
	if !r.host.Record || r.wrote(absolute(path)) || !exists(path) || !r.first("read "+absolute(path)) {
		return
	}
	if f, err := runs.Hash(path); err == nil { // otherwise it is a pipe, or its reader will fail too
		r.Trace.Inputs = append(r.Trace.Inputs, f)
	}
}

// wrote reports whether the run has written path, or a folder above it.
func (r *Runtime) wrote(path string) bool {
	return r.Trace.known["write "+path] || (filepath.Dir(path) != path && r.wrote(filepath.Dir(path)))
}

func (r *Runtime) noteBundled(name string, data []byte) {
	if r.first("bundled " + name) {
		f := runs.Sum(name, data)
		f.Bundled = true
		r.Trace.Inputs = append(r.Trace.Inputs, f)
	}
}

func (r *Runtime) noteOutput(path string) {
	if r.first("write " + absolute(path)) {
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
func (r *Runtime) noteFile(name string, page []byte) {
	part := report.Part{File: name, Page: page}
	if r.first("show " + name) {
		r.notePart(part)
	} else if i := slices.IndexFunc(r.Trace.Parts, func(p report.Part) bool { return p.File == name }); i >= 0 {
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
	r.print(t.String())
}

// savePage writes a page that report.Page made to the run's folder, and adds it to the report.
func (r *Runtime) savePage(name string, html []byte) (string, error) {
	name = strings.TrimSuffix(name, ".html") + ".html"
	path, err := r.inFolder(name)
	if err != nil {
		return "", err
	}
	if len(html) > report.LargestEmbedded {
		r.noteFile(name, nil)
	} else {
		r.noteFile(name, html)
	}
	return path, files.Write(path, html)
}
