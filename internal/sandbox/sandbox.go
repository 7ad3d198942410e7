// Package sandbox decides which files a script may read and write. It judges the
// place that a path leads to, after every symbolic link and "..".
package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	mostLinks   = 40   // followed in one path, as on Linux
	longestPath = 4096 // bytes
)

// Sandbox is a set of grants. The zero Sandbox refuses everything.
type Sandbox struct {
	// Python lets a script start Python, which no grant confines.
	Python bool
	// Endpoints lists the addresses that a script may have features labelled at.
	Endpoints []string

	grants []grant
	denied []grant
}

type grant struct {
	place string
	write bool
}

// Allow grants a file, or a folder and what is below it. That leaves out hidden
// files, such as .env and .git, devices and the kernel's files, which need a grant
// of their own. To write includes to read.
func (s *Sandbox) Allow(path string, write bool) {
	if entry, place, err := locate(path); err == nil {
		s.grants = append(s.grants, grant{place, write}, grant{entry, write})
	}
}

// Deny takes a place out of any folder's grant: for writing only, or altogether.
func (s *Sandbox) Deny(path string, writeOnly bool) {
	if _, place, err := locate(path); err == nil {
		s.denied = append(s.denied, grant{place, writeOnly})
	}
}

// Refusal is the error for a path outside the grants.
type Refusal struct {
	Path  string
	Write bool
}

func (r *Refusal) Error() string {
	verb := "read"
	if r.Write {
		verb = "write"
	}
	return fmt.Sprintf("the sandbox does not let this script %s %s; add --allow-%[1]s with that path, or --trust", verb, r.Path)
}

// Check returns a path that is safe to open and to join names to, or a *Refusal.
// A folder passes only if the links in it do.
func (s *Sandbox) Check(path string, write bool) (string, error) {
	place, err := s.check(path, write, map[string]bool{})
	if err != nil || strings.Contains(path, "..") { // filepath.Join would take link/.. for nothing
		return place, err
	}
	return path, nil
}

func (s *Sandbox) check(path string, write bool, seen map[string]bool) (string, error) {
	entry, place, err := locate(path)
	if err != nil || !s.permits(place, write) || (write && !s.permits(entry, write)) { // removing a link changes the link's folder
		return "", &Refusal{path, write}
	}
	if info, err := os.Stat(place); err != nil || !info.IsDir() || seen[place] {
		return place, nil //nolint:nilerr // opening it will say what is wrong
	}
	seen[place] = true
	return place, filepath.WalkDir(place, func(inner string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || d.Type().IsRegular() {
			return err
		}
		_, err = s.check(inner, write, seen)
		if errors.As(err, new(*Refusal)) {
			return &Refusal{path + inner[len(place):], write}
		}
		return err
	})
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") }

func (s *Sandbox) permits(place string, write bool) bool {
	return slices.ContainsFunc(s.grants, func(g grant) bool {
		if write && !g.write {
			return false
		}
		rest, below := Below(g.place, place)
		if !below || rest == "." {
			return below
		}
		return !slices.ContainsFunc(strings.Split(rest, string(filepath.Separator)), hidden) && !special(place) &&
			!slices.ContainsFunc(s.denied, func(d grant) bool {
				_, covers := Below(strings.ToLower(d.place), strings.ToLower(place)) // some file systems ignore case
				_, lifted := Below(d.place, g.place)
				return covers && !lifted && (write || !d.write)
			})
	})
}

// special is true of what is not stored data: /proc/self/environ holds the environment.
func special(place string) bool {
	info, err := os.Stat(place)
	return strings.HasPrefix(place, "/proc/") || strings.HasPrefix(place, "/sys/") || (err == nil && !info.IsDir() && !info.Mode().IsRegular())
}

// Below gives the way from folder down to path, going by their names alone.
func Below(folder, path string) (string, bool) {
	rest, err := filepath.Rel(folder, path)
	return rest, err == nil && filepath.IsLocal(rest)
}

// locate returns where path's last name lies, and where it leads. They differ for
// a link. Neither need exist.
func locate(path string) (entry, place string, err error) {
	if len(path) > longestPath {
		return "", "", errors.New("the path is too long")
	}
	if !filepath.IsAbs(path) {
		if filepath.Separator != '/' {
			path, err = filepath.Abs(path) // Windows itself drops ".." before it follows links
		} else {
			var here string
			here, err = os.Getwd()
			path = here + "/" + path
		}
	}
	if err != nil {
		return "", "", err
	}
	return follow(path, new(int))
}

func follow(path string, links *int) (entry, place string, err error) {
	if filepath.Separator != '/' {
		path = filepath.Clean(path)
	}
	folder, name := filepath.Split(strings.TrimRight(path, "/"))
	if name == "" {
		return filepath.Clean(path), filepath.Clean(path), nil
	}
	if _, folder, err = follow(folder, links); err != nil {
		return "", "", err
	}
	entry = filepath.Join(folder, name)
	target, err := os.Readlink(entry)
	if err != nil {
		if long, err := filepath.EvalSymlinks(entry); err == nil {
			entry = long // Windows has a second, short name for each file
		}
		return entry, entry, nil
	}
	*links++
	if *links > mostLinks {
		return "", "", errors.New("too many links")
	}
	if !filepath.IsAbs(target) {
		target = folder + string(filepath.Separator) + target
	}
	_, place, err = follow(target, links)
	return entry, place, err
}
