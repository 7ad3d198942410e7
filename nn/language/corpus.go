package language

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"loupe/internal/files"
)

const (
	pieceBytes = 4096
	// LongestDocument is the most bytes in one line of a corpus.
	LongestDocument = 64 << 20
)

// Corpus is a sequence of documents that is read a piece at a time, in any
// order and from any goroutine, so that its size costs no memory.
type Corpus struct {
	path  string
	file  *files.Seekable
	size  int64
	json  bool
	texts [][]string // by piece, where there is no file
}

// OpenCorpus opens a text file, with one document on each line, or a JSON Lines
// file (.jsonl or .ndjson) of objects that have a "text". Blank ones are skipped.
func OpenCorpus(path string) (*Corpus, error) {
	c := &Corpus{path: path}
	switch extension := strings.ToLower(filepath.Ext(path)); extension {
	case ".jsonl", ".ndjson":
		c.json = true
	case ".json", ".csv", ".tsv", ".parquet", ".arrow", ".gz", ".zst", ".zip":
		return nil, fmt.Errorf("%s: a corpus in %s form is not supported; give lines of text, or .jsonl", path, extension)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, fmt.Errorf("%s is not a file with text in it", path)
	}
	if c.file, err = files.OpenSeekable(path); err != nil {
		return nil, err
	}
	c.size = c.file.Size()
	return c, nil
}

// lineFeeds reads a carriage return as a line feed, since either ends a line.
type lineFeeds struct{ io.Reader }

func (r lineFeeds) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, b := range p[:n] {
		if b == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}

// CorpusOf is a corpus of the given documents.
func CorpusOf(texts []string) *Corpus {
	c := &Corpus{}
	for _, text := range texts {
		for int64(len(c.texts)) <= c.size/pieceBytes {
			c.texts = append(c.texts, nil)
		}
		if last := &c.texts[len(c.texts)-1]; strings.TrimSpace(text) != "" {
			*last = append(*last, text)
		}
		c.size += int64(len(text)) + 1
	}
	return c
}

// Close frees the file.
func (c *Corpus) Close() error {
	if c.file == nil {
		return nil
	}
	return c.file.Close()
}

// Pieces is how many pieces there are.
func (c *Corpus) Pieces() int {
	if c.file == nil {
		return len(c.texts)
	}
	return int((c.size + pieceBytes - 1) / pieceBytes)
}

// Piece gives the documents, perhaps none, that start in the i-th 4,096 bytes.
func (c *Corpus) Piece(i int) (texts []string, err error) {
	if i < 0 || i >= c.Pieces() {
		return nil, fmt.Errorf("the corpus has %d pieces, and no piece %d", c.Pieces(), i)
	} else if c.file == nil {
		return c.texts[i], nil
	}
	at, end := max(0, int64(i)*pieceBytes-1), min(c.size, int64(i+1)*pieceBytes)
	lines := bufio.NewReaderSize(lineFeeds{io.NewSectionReader(c.file, at, min(c.size-at, pieceBytes+LongestDocument+2))}, pieceBytes)
	if i > 0 { // the rest of a line that an earlier piece has
		rest, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) || err == io.EOF {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		at += int64(len(rest))
	}
	for at < end {
		line, err := lines.ReadBytes('\n')
		if err != nil && (!errors.Is(err, io.EOF) || len(line) == 0) {
			return nil, fmt.Errorf("cannot read %s: %w", c.path, err)
		}
		text, err := c.document(line)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d %w", c.path, c.lineAt(at), err)
		}
		if at += int64(len(line)); strings.TrimSpace(text) != "" {
			texts = append(texts, text)
		}
	}
	return texts, nil
}

func (c *Corpus) document(line []byte) (string, error) {
	if len(line) > LongestDocument {
		return "", fmt.Errorf("is longer than %d MB; put each document on a line of its own", LongestDocument>>20)
	}
	line = bytes.TrimSuffix(line, []byte("\n"))
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		return "", errors.New("is not text in UTF-8")
	}
	if !c.json || len(bytes.TrimSpace(line)) == 0 {
		return string(line), nil
	}
	var object struct{ Text *string }
	if json.Unmarshal(line, &object) != nil || object.Text == nil {
		return "", errors.New(`is not a JSON object with a string under "text"`)
	}
	return *object.Text, nil
}

// lineAt counts from 1, for an error message.
func (c *Corpus) lineAt(offset int64) int {
	line, before := 1, bufio.NewReader(io.NewSectionReader(c.file, 0, offset))
	for last := byte(0); ; {
		b, err := before.ReadByte()
		if err != nil {
			return line
		}
		if b == '\r' || b == '\n' && last != '\r' {
			line++
		}
		last = b
	}
}

// All yields the documents in order, and stops after an error.
func (c *Corpus) All() iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for i := range c.Pieces() {
			texts, err := c.Piece(i)
			if err != nil {
				yield("", err)
				return
			}
			for _, text := range texts {
				if !yield(text, nil) {
					return
				}
			}
		}
	}
}
