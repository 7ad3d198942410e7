package files

import (
	"bytes"
	"crypto/sha256"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// Keeper is asked to keep a file before this package replaces it. It is not asked about
// files that were written while it watched, unless someone has changed them since.
type Keeper struct {
	keep    func(path string) error
	covered map[string]bool
	own     map[string]fs.FileInfo // as written, or nil for one that is being added to
}

// watching has the keepers of the whole process, since files are written far below the run that names them.
var watching struct {
	sync.Mutex
	keepers []*Keeper
}

// Watch starts a Keeper, which covers nothing yet. If keep fails, the file is not replaced.
func Watch(keep func(path string) error) *Keeper {
	k := &Keeper{keep: keep, covered: map[string]bool{}, own: map[string]fs.FileInfo{}}
	watching.Lock()
	defer watching.Unlock()
	watching.keepers = append(watching.keepers, k)
	return k
}

// Stop ends the watch.
func (k *Keeper) Stop() {
	watching.Lock()
	defer watching.Unlock()
	watching.keepers = slices.DeleteFunc(watching.keepers, func(other *Keeper) bool { return other == k })
}

// Cover adds a file, or a folder and all below it.
func (k *Keeper) Cover(path string) {
	watching.Lock()
	defer watching.Unlock()
	k.covered[Absolute(path)] = true
}

func (k *Keeper) covers(path string) bool {
	return k.covered[path] || filepath.Dir(path) != path && k.covers(filepath.Dir(path))
}

// Absolute is filepath.Abs, which fails only where relative paths cannot be opened either.
func Absolute(path string) string {
	long, _ := filepath.Abs(path)
	return long
}

// eachKeeper visits those that cover path, and gives them its absolute form.
func eachKeeper(path string, visit func(k *Keeper, long string)) {
	long := Absolute(path)
	watching.Lock()
	defer watching.Unlock()
	for _, k := range watching.keepers {
		if k.covers(long) {
			visit(k, long)
		}
	}
}

// foreign lists the keepers to whom the file at path is someone else's work.
func foreign(path string) (keepers []*Keeper) {
	now, err := os.Stat(path)
	if err != nil || !now.Mode().IsRegular() {
		return nil
	}
	eachKeeper(path, func(k *Keeper, long string) {
		was, written := k.own[long]
		if !written || was != nil && (was.Size() != now.Size() || !was.ModTime().Equal(now.ModTime())) {
			keepers = append(keepers, k)
		}
	})
	return keepers
}

// keepBefore has the file at path kept, unless its replacement holds the same.
func keepBefore(path, replacement string) error {
	for _, k := range foreign(path) {
		if Same(path, replacement) {
			break
		} else if err := k.keep(path); err != nil {
			return err
		}
	}
	return nil
}

// Supersede lets the file now at path be replaced without being kept, as a saved state is by the next.
func Supersede(path string) {
	if info, err := os.Stat(path); err == nil {
		eachKeeper(path, func(k *Keeper, long string) { k.own[long] = info })
	}
}

// Rename is os.Rename, with the care that Write takes of a file that it replaces.
func Rename(from, to string) error {
	own := foreign(from) == nil
	if _, err := os.Lstat(from); err != nil {
		return err
	}
	if err := keepBefore(to, from); err != nil {
		return err
	}
	err := os.Rename(from, to)
	if err == nil && own {
		Supersede(to)
	}
	return err
}

// Append opens a file to add to, which it makes if need be.
func Append(path string) (*os.File, error) {
	if foreign(path) == nil {
		eachKeeper(path, func(k *Keeper, long string) { k.own[long] = nil })
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// Same reports whether two files can be read, and hold the same bytes.
func Same(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	if errFirst != nil || errSecond != nil || first.Size() != second.Size() {
		return false
	}
	sum := contentHash(a)
	return sum != nil && bytes.Equal(sum, contentHash(b))
}

func contentHash(path string) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return nil
	}
	return hash.Sum(nil)
}
