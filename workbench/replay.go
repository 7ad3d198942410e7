package workbench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"loupe/bindings"
	"loupe/internal/runs"
	"loupe/internal/sandbox"
	"loupe/report"
)

// replay runs a recorded run again, in a folder of its own, and prints what differs.
// Anyone may have written the record, so it cannot lift the sandbox or choose where to write.
func (v *invocation) replay(args []string, deviceGiven bool) error {
	if len(args) != 1 {
		return bindings.Usagef("replay takes one run's folder, as in loupe replay runs/detect-20270101-120000")
	}
	folder := args[0]
	if filepath.Base(folder) == runs.RecordFile {
		folder = filepath.Dir(folder)
	}
	old, err := runs.Open(folder)
	if errors.Is(err, os.ErrNotExist) {
		return bindings.Usagef("%s is not a run's folder: it has no %s", folder, runs.RecordFile)
	} else if err != nil {
		return bindings.Usagef("%w", err)
	} else if old.Sweep {
		return bindings.Usagef("%s is a sweep; replay one of the folders in %s", folder, filepath.Join(folder, jobsFolder))
	}
	v.quick = old.Quick
	if !deviceGiven {
		v.device = old.Device
	}
	if err := v.useDevice(); err != nil {
		return err
	}
	s := script{Script: bindings.Script{Name: old.Script.Name, Source: old.Script.Text()}}
	if found, err := findScript(strings.TrimSuffix(s.Name, ".lua")); old.Script.Bundled && err == nil && found.bundled {
		s = found
	}
	if v.out == "" {
		if v.out, err = runs.Fresh(filepath.Join("runs", "replay"+time.Now().Format("-20060102-150405"))); err != nil {
			return err
		}
	}
	box := v.sandbox()
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	if old.Directory != here && os.Chdir(old.Directory) == nil {
		defer os.Chdir(here) //nolint:errcheck // nothing follows that needs it
		for _, path := range []*string{&v.out, &v.junit} {
			if *path != "" && !filepath.IsAbs(*path) {
				*path = filepath.Join(here, *path)
			}
		}
	}

	c := &comparison{old: old}
	if err := v.guard(true, func(context.Context) error { c.examine(&s, box, here); return nil }); err != nil {
		return err
	}
	host := v.host(s.stem())
	prose := host.Out
	host.Out = report.Terminal{Writer: io.Discard} // the new report has it
	host.Sandbox, host.Modules, host.Record, host.Replay = box, s.folder, true, !s.bundled
	err = v.withLua(host, func(lua *bindings.Runtime, host bindings.Host) error {
		declared, err := lua.Parameters(s.Script)
		if err == nil {
			args, err = c.copyEdited(c.redirect(declared, v.out), v.out, here)
		}
		if err == nil {
			c.new, err = v.execute(lua, host, s, args)
		}
		return err
	})
	if c.new == nil || errors.Is(err, errInterrupted) || !exists(filepath.Join(v.out, runs.RecordFile)) {
		return err
	}
	c.compare()
	v.result = c
	fmt.Fprint(prose, c)
	if err != nil && c.new.Error != c.old.Error {
		return err
	}
	return nil
}

// examine notes what has changed on disk, and grants what the replay may read: files
// whose contents the record's author knew, and others only below the user's own directory.
func (c *comparison) examine(s *script, box *sandbox.Sandbox, here string) {
	if !s.bundled && s.Name != chunkName {
		s.folder = filepath.Dir(s.Name)
		if f, err := runs.Hash(s.Name); err != nil {
			c.notes = append(c.notes, "The script's file has gone. The replay ran the recorded text.")
		} else if f.SHA256 != runs.Sum("", []byte(s.Source)).SHA256 {
			c.notes = append(c.notes, "The script's file has changed, and differs from the recorded text that the replay ran.")
		} else if found, err := findScript(s.Name); err == nil && !found.bundled {
			s.folder = found.folder
			if box != nil {
				box.Allow(s.folder, false)
			}
		}
	}
	c.inputs = map[string]string{}
	for _, f := range c.old.Inputs {
		now, err := runs.Hash(f.Path)
		if f.Bundled || err != nil {
			continue
		}
		c.inputs[f.Path] = now.SHA256
		info, err := os.Stat(f.Path)
		// A folder's hash would be easy to know if the folder held only folders or hidden files.
		known := now.SHA256 == f.SHA256 && err == nil && (!info.IsDir() || now.Bytes > 0)
		if box != nil && (known || isBelow(here, f.Path)) {
			box.Allow(f.Path, false)
		}
	}
}

func isBelow(folder, path string) bool {
	nearby := new(sandbox.Sandbox)
	nearby.Allow(folder, false)
	_, far := nearby.Check(path, false)
	return far == nil
}

// copyEdited points each parameter that names a folder which the run both read and wrote, as
// labelling does an autoencoder's, at a copy in the replay's folder. It may read what examine grants.
func (c *comparison) copyEdited(args []string, folder, here string) ([]string, error) {
	for i, arg := range args {
		name, path, _ := strings.Cut(arg, "=")
		inside := func(f runs.File) bool { return !f.Bundled && isBelow(path, f.Path) }
		written := slices.IndexFunc(c.old.Written, func(f runs.File) bool { return filepath.Clean(f.Path) == filepath.Clean(path) })
		if info, err := os.Stat(path); written < 0 || err != nil || !info.IsDir() || !slices.ContainsFunc(c.old.Inputs, inside) {
			continue
		}
		now, err := runs.Hash(path)
		asLeft := err == nil && now.Bytes > 0 && now.SHA256 == c.old.Written[written].SHA256
		if !asLeft && !isBelow(here, path) || isBelow(path, folder) {
			continue
		}
		copied := filepath.Join(folder, filepath.Base(filepath.Join("/", path)))
		if err := os.CopyFS(copied, os.DirFS(path)); err != nil {
			return nil, fmt.Errorf("cannot copy %s for the replay to change: %w", path, err)
		}
		// What it held before the run is gone, so it is compared as the run left it.
		c.old.Inputs = slices.DeleteFunc(c.old.Inputs, inside)
		if !asLeft {
			c.differences = append(c.differences, difference{"input " + path, c.old.Written[written].SHA256, now.SHA256})
		}
		args[i] = name + "=" + copied
		c.renamed = append(c.renamed, copied, path)
		c.notes = append(c.notes, fmt.Sprintf("The run changed %s, so the replay worked on a copy of it as it is now.", path))
	}
	return args, nil
}

// redirect points the parameters that name outputs into the replay's folder.
func (c *comparison) redirect(declared []bindings.Parameter, folder string) []string {
	args := slices.Clone(c.old.Args)
	for i, arg := range args {
		name, path, _ := strings.Cut(arg, "=")
		if path != "" && slices.ContainsFunc(declared, func(p bindings.Parameter) bool { return p.Name == name && p.Writes }) {
			moved := filepath.Join(folder, filepath.Base(filepath.Join("/", path)))
			args[i], c.renamed = name+"="+moved, append(c.renamed, moved, path)
		}
	}
	return args
}
