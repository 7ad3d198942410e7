package workbench

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"loupe/agents"
	"loupe/bindings/api"
	"loupe/internal/runs"
	"loupe/nn/hub"
)

// present is the world as a job that started now would find it. It asks each question once.
type present struct {
	*sweep
	ctx    context.Context
	source string // the script's hash
	hashes map[runs.File]string
	moved  map[runs.Download]bool
}

func (s *sweep) now(ctx context.Context) *present {
	return &present{s, ctx, runs.Sum("", []byte(s.script.Source)).SHA256, map[runs.File]string{}, map[runs.Download]bool{}}
}

// changed says why a job's record cannot stand for a run made now, or is empty.
func (p *present) changed(j *job) string {
	r := j.record
	release, _, _ := strings.Cut(version(), ",") // without Go's version and the system
	switch {
	case !strings.HasPrefix(r.Loupe, release+",") || r.Build != build():
		return "loupe has changed"
	case r.Script.SHA256 != p.source || filepath.Clean(r.Script.Name) != filepath.Clean(p.script.Name):
		return "the script has changed"
	}
	for _, f := range r.Inputs {
		if !r.Owns(f) && p.hash(f) != f.SHA256 {
			return f.Path + " has changed"
		}
	}
	if j.ran() { // what follows may differ from moment to moment, or from node to node
		return ""
	}
	for _, path := range r.Absent {
		if exists(path) {
			return path + " has appeared"
		}
	}
	for _, path := range r.Refused {
		if exists(path) && p.grants(j, path) {
			return path + " may now be read"
		}
	}
	for name, hash := range r.Variables {
		if runs.Sum("", []byte(p.Getenv(name))).SHA256 != hash {
			return "$" + name + " has changed"
		}
	}
	for _, d := range r.Downloads {
		if p.hasMoved(d) {
			return d.Name + " has changed on Hugging Face"
		}
	}
	if r.Unknown != "" {
		return "they depend on " + r.Unknown + ", which may have changed"
	}
	return ""
}

func (p *present) hash(f runs.File) string {
	if _, known := p.hashes[f]; !known && f.Bundled {
		data, _ := agents.BundledFile(f.Path)
		p.hashes[f] = runs.Sum("", data).SHA256
	} else if !known {
		now, _ := runs.Hash(f.Path) // a file that has gone has no hash
		p.hashes[f] = now.SHA256
	}
	return p.hashes[f]
}

func (p *present) hasMoved(d runs.Download) bool {
	if _, known := p.moved[d]; !known {
		p.moved[d] = hub.New(p.Getenv).Moved(p.ctx, hub.Revision{Kind: hub.Kind(d.Kind), Name: d.Name, File: d.File, Commit: d.Commit})
	}
	return p.moved[d]
}

// grants reports whether the sandbox would now let a job read path.
func (p *present) grants(j *job, path string) bool {
	gate := api.Gate{Sandbox: p.sandbox(), Getenv: p.Getenv}
	if gate.Sandbox != nil {
		gate.Sandbox.Allow(p.script.folder, false)
	}
	for _, value := range j.point {
		for _, item := range slices.Concat([]string{value}, strings.Split(value, ",")) {
			gate.GrantTyped(item, false)
		}
	}
	_, err := gate.Admit(path, false)
	return err == nil
}

// recordFile is nil if the job has no record.
func (j *job) recordFile() os.FileInfo {
	info, _ := os.Stat(filepath.Join(j.folder, runs.RecordFile))
	return info
}

// ran reports whether the job's record is newer than the sweep's first look at it.
func (j *job) ran() bool { return !os.SameFile(j.before, j.recordFile()) }
