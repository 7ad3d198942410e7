package api

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"loupe/internal/runs"
	"loupe/internal/sandbox"
	"loupe/nn/hub"
)

// Sandbox says which paths a script may use.
type Sandbox = sandbox.Sandbox

// AssetsVariable names Procgen's sprites when no option does.
const AssetsVariable = "LOUPE_PROCGEN_ASSETS"

// Gate decides which of the paths that a script names it may use.
type Gate struct {
	Sandbox *Sandbox // nil trusts the script
	Getenv  func(string) string
	Replay  bool // the arguments come from a record, so they grant no paths
}

// Expand starts ~/ at the home directory.
func (g Gate) Expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && g.Getenv("HOME") != "" {
		return filepath.Join(g.Getenv("HOME"), rest)
	}
	return path
}

// NewSandbox grants what every script may read: the model cache, and the sprites
// that the environment names.
func NewSandbox(getenv func(string) string) *Sandbox {
	s := new(Sandbox)
	for _, folder := range []string{hub.CacheDir(getenv), getenv(AssetsVariable)} {
		if folder != "" {
			s.Allow(folder, false)
		}
	}
	for _, secret := range append(hub.TokenFiles(getenv), getenv("LOUPE_HISTORY")) {
		if secret != "" {
			s.Deny(secret, false)
		}
	}
	return s
}

// Admit applies the sandbox. A refusal has the path as Lua wrote it, which does not give away the home folder.
func (g Gate) Admit(name string, write bool) (string, error) {
	if g.Sandbox == nil {
		return g.Expand(name), nil
	}
	path, err := g.Sandbox.Check(g.Expand(name), write)
	if refusal := (*sandbox.Refusal)(nil); errors.As(err, &refusal) && refusal.Path == g.Expand(name) {
		refusal.Path = name
	}
	return path, err
}

// GrantTyped takes a parameter's value for a path. The script says which parameters
// are outputs, so that is believed only of a path that does not exist yet.
func (g Gate) GrantTyped(value string, writes bool) {
	path := g.Expand(value)
	if whole, _ := filepath.Abs(path); g.Sandbox == nil || g.Replay || value == "" || whole == filepath.Dir(whole) {
		return // such as separator=/
	}
	if _, err := os.Lstat(path); err == nil || writes {
		g.Sandbox.Allow(path, err != nil)
	}
}

// GrantFolder lets a script write in its run's folder, but not to the run's own files.
func (g Gate) GrantFolder(folder string) {
	if g.Sandbox == nil {
		return
	}
	g.Sandbox.Allow(folder, true)
	for _, name := range runs.Reserved {
		g.Sandbox.Deny(filepath.Join(folder, name), true)
	}
}
