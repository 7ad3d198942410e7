package bindings

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"loupe/internal/runs"
	"loupe/internal/sandbox"
	"loupe/nn/hub"
	"loupe/report"
)

// NewSandbox grants what every script may read: the model cache, and the sprites
// that the environment names.
func NewSandbox(getenv func(string) string) *sandbox.Sandbox {
	s := new(sandbox.Sandbox)
	for _, folder := range []string{hub.CacheDir(getenv), getenv(assetsVariable)} {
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

// admit applies the sandbox. A refusal has the path as Lua wrote it, which does not give away the home folder.
func (r *Runtime) admit(name string, use access) (string, error) {
	if r.host.Sandbox == nil {
		return r.expand(name), nil
	}
	path, err := r.host.Sandbox.Check(r.expand(name), use == writing)
	if refusal := (*sandbox.Refusal)(nil); errors.As(err, &refusal) && refusal.Path == r.expand(name) {
		refusal.Path = name
	}
	return path, err
}

// grantTyped takes a parameter's value for a path. The script says which parameters
// are outputs, so that is believed only of a path that does not exist yet.
func (r *Runtime) grantTyped(value string, writes bool) {
	path := r.expand(value)
	if whole, _ := filepath.Abs(path); r.host.Sandbox == nil || r.host.Replay || value == "" || whole == filepath.Dir(whole) {
		return // such as separator=/
	}
	if _, err := os.Lstat(path); err == nil || writes {
		r.host.Sandbox.Allow(path, err != nil)
	}
}

func (r *Runtime) grantFolder(folder string) {
	if r.host.Sandbox == nil {
		return
	}
	r.host.Sandbox.Allow(folder, true)
	for _, name := range runs.Reserved {
		r.host.Sandbox.Deny(filepath.Join(folder, name), true)
	}
}

// harmless keeps io.write from driving a terminal, whose codes can set the clipboard or type replies.
type harmless struct{ io.Writer }

func (h harmless) Write(text []byte) (int, error) {
	_, err := io.WriteString(h.Writer, report.EscapeLines(string(text)))
	return len(text), err
}
