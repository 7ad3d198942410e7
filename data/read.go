package data

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unsafe"

	"loupe/internal/files"
	"loupe/nn/hub"
	"loupe/nn/tensor"
)

// A table is held in memory, so these limit it.
const (
	MostBytes = 4 << 30 // of one file, once it is uncompressed
	MostCells = 200e6   // that a file gives
)

func tooLarge(file string) error {
	return fmt.Errorf("%s holds more than %d GB, the most that a table may; give a part of it", file, MostBytes>>30)
}

func tooMany(file string) error {
	return fmt.Errorf("%s has more than %d million cells, the most that a table may; give a part of it", file, int(MostCells/1e6))
}

// Options says what to expect of a source.
type Options struct {
	// Columns must all be there. They also tell the header from a title.
	Columns []string
	// Hub, if set, fetches a source that is not on disk.
	Hub *hub.Client
}

// Read reads a file, a folder, or a Hugging Face data set as "owner/name", which
// may go on to a folder or file in it. The files of a folder or data set are
// joined, with a column "split" if their names give one and they have none.
func Read(ctx context.Context, source string, o Options) (*Table, error) {
	t, err := read(ctx, source, o)
	if err != nil {
		return nil, err
	} else if t.Len() == 0 {
		return nil, fmt.Errorf("%s has no rows of data", source)
	}
	t.Source = source
	t.indexColumns()
	for _, name := range o.Columns {
		if _, err := t.column(name); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func read(ctx context.Context, source string, o Options) (*Table, error) {
	info, err := os.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return readHub(ctx, source, o)
	case err != nil:
		return nil, err
	case !info.IsDir():
		return readFile(source, source, o.Columns)
	}
	var names []string
	err = fs.WalkDir(os.DirFS(source), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return errors.Join(err, ctx.Err())
	})
	if err != nil {
		return nil, err
	}
	return readParts(ctx, source, names, o.Columns, func(name string) (string, error) { return filepath.Join(source, name), nil })
}

func readHub(ctx context.Context, source string, o Options) (*Table, error) {
	name, rest, ok := hub.Split(source)
	// What looks like a mistyped path is not sent anywhere.
	if _, err := os.Stat(path.Dir(name)); !ok || o.Hub == nil || err == nil || format(name) != "" {
		return nil, fmt.Errorf("there is no file or folder %q", source)
	}
	repo, err := o.Hub.Open(name, hub.Dataset)
	if err != nil {
		return nil, err
	}
	if format(rest) != "" {
		local, err := repo.File(ctx, rest)
		if err != nil {
			return nil, err
		}
		return readFile(source, local, o.Columns)
	}
	names, err := repo.List(ctx, rest)
	if err != nil {
		return nil, err
	}
	if !repo.Listed() {
		return nil, fmt.Errorf("%s: Hugging Face cannot be asked, and the cache may hold only some of its files; to read those, give the folder %s",
			source, filepath.Join(repo.Dir(), rest))
	}
	for i := range names {
		names[i] = strings.TrimPrefix(strings.TrimPrefix(names[i], rest), "/")
	}
	return readParts(ctx, source, names, o.Columns, func(name string) (string, error) { return repo.File(ctx, path.Join(rest, name)) })
}

// formats are the endings of data files, with the most exact first.
var formats = []string{".parquet", ".jsonl", ".ndjson", ".csv", ".tsv", ".json"}

// format gives a file's entry in formats, or "".
func format(name string) string {
	if ending := path.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz")); slices.Contains(formats, ending) {
		return ending
	}
	return ""
}

// IsTable reports whether a file's name ends as a table's does.
func IsTable(name string) bool { return format(name) != "" }

// readFile reads the file at local, which messages call file. With no known ending it is taken for CSV.
func readFile(file, local string, needed []string) (*Table, error) {
	reader := readDelimited
	switch format(file) {
	case ".parquet":
		return readParquet(file, local)
	case ".jsonl", ".ndjson", ".json":
		reader = readJSON
	}
	text, err := readText(file, local)
	if err != nil {
		return nil, err
	} else if strings.Contains(text[:min(len(text), 4096)], "\x00") {
		return nil, fmt.Errorf("%s is not text; save it as CSV, JSON Lines or Parquet", file)
	}
	if !strings.Contains(strings.TrimRight(text, "\n"), "\n") {
		text = strings.ReplaceAll(text, "\r\n", "\n")
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	return reader(file, unfenced(text), needed)
}

// unfenced empties the lines of a Markdown fence around a text, as a chat model's answer has.
func unfenced(text string) string {
	first, rest, _ := strings.Cut(text, "\n")
	if inside, closed := strings.CutSuffix(strings.TrimRightFunc(rest, unicode.IsSpace), "\n```"); closed && strings.HasPrefix(first, "```") {
		return "\n" + inside + "\n"
	}
	return text
}

func readText(file, local string) (string, error) {
	f, err := os.Open(local)
	if err != nil {
		return "", err
	}
	defer f.Close()
	all, err := contents(f, strings.EqualFold(path.Ext(file), ".gz"))
	if errors.Is(err, errTooLarge) {
		return "", tooLarge(file)
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	return files.Decode(unsafe.String(unsafe.SliceData(all), len(all))), nil // nothing else keeps the bytes
}

var errTooLarge = errors.New("too large")

func contents(f *os.File, zipped bool) ([]byte, error) {
	var r io.Reader = f
	switch info, err := f.Stat(); {
	case err != nil:
		return nil, err
	case info.Size() > MostBytes:
		return nil, errTooLarge
	case zipped:
		if r, err = gzip.NewReader(f); err != nil {
			return nil, err
		}
	case info.Mode().IsRegular() && info.Size() > 0:
		all := tensor.DirtyBytes(int(info.Size()))
		return all, files.ReadInto(all, f)
	}
	all, err := io.ReadAll(io.LimitReader(r, MostBytes+1))
	if len(all) > MostBytes {
		return nil, errTooLarge
	}
	return all, err
}
