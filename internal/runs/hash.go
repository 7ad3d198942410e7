package runs

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const mostFiles = 100_000 // in a folder that is hashed

// File is the contents of a file or folder, under the name that a run knew it by.
type File struct {
	Path    string `json:"path"`
	SHA256  string `json:"sha256"`
	Bytes   int64  `json:"bytes"`
	Bundled bool   `json:"bundled,omitempty"` // Path is a name inside the binary
}

// Sum describes data.
func Sum(name string, data []byte) File {
	sum := sha256.Sum256(data)
	return File{Path: name, SHA256: hex.EncodeToString(sum[:]), Bytes: int64(len(data))}
}

// Hash describes a file, or a folder by the names and hashes of the files below it that are not hidden.
func Hash(path string) (File, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return File{}, err
	case info.IsDir():
		return hashFolder(path)
	case !info.Mode().IsRegular():
		return File{}, fmt.Errorf("%s is not a stored file", path) // reading a pipe would empty it
	}
	if sum := blobHash(path); sum != "" {
		return File{Path: path, SHA256: sum, Bytes: info.Size()}, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	h := sha256.New()
	n, err := io.Copy(h, f)
	return File{Path: path, SHA256: hex.EncodeToString(h.Sum(nil)), Bytes: n}, err
}

// blobHash spares reading gigabytes: Hugging Face's cache links each large file to a blob named by its SHA-256.
func blobHash(path string) string {
	target, _ := os.Readlink(path)
	if _, name, ok := strings.Cut(filepath.ToSlash(target), "../blobs/"); ok && len(name) == 2*sha256.Size {
		if _, err := hex.DecodeString(name); err == nil {
			return name
		}
	}
	return ""
}

func hashFolder(folder string) (File, error) {
	h, total, count := sha256.New(), int64(0), 0
	err := eachFile(folder, func(name string) error {
		count++
		if count > mostFiles {
			return fmt.Errorf("%s holds over %d files", folder, mostFiles)
		}
		f, err := Hash(filepath.Join(folder, name))
		fmt.Fprintf(h, "%s  %s\n", f.SHA256, name)
		total += f.Bytes
		return err
	})
	return File{Path: folder, SHA256: hex.EncodeToString(h.Sum(nil)), Bytes: total}, err
}

// eachFile visits the files below folder that are not hidden, in order, by their names with slashes.
func eachFile(folder string, visit func(name string) error) error {
	return fs.WalkDir(os.DirFS(folder), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if hidden := strings.HasPrefix(d.Name(), "."); hidden && d.IsDir() {
			return fs.SkipDir
		} else if info, err := os.Stat(filepath.Join(folder, name)); err == nil && info.Mode().IsRegular() && !hidden {
			return visit(name)
		}
		return nil
	})
}
