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
	"loupe/internal/pyjson"
)

const (
	pieceBytes = 4096
	// LongestDocument is the most bytes in one line of a corpus.
	LongestDocument = 64 << 20
)

// Corpus is a sequence of documents that is read a piece at a time, in any
// order and from any goroutine, so that its size costs no memory.
type Corpus struct {
	path string
	file *files.Seekable
	size int64
	json bool
	held [][]Document // by piece, where there is no file
}

// Document is a text. Those of one Group, if they have any, belong on one side of a split.
type Document struct{ Text, Group string }

// TextsOf lists the documents' texts.
func TextsOf(documents []Document) (texts []string) {
	for _, d := range documents {
		texts = append(texts, d.Text)
	}
	return texts
}

// OpenCorpus opens a text file, with one document on each line, or a JSON Lines
// file (.jsonl or .ndjson) of strings, or of objects that have a "text" and perhaps a "group". Blank ones are skipped.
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

// CorpusOf is a corpus of the given texts.
func CorpusOf(texts []string) *Corpus {
	documents := make([]Document, len(texts))
	for i, text := range texts {
		documents[i].Text = text
	}
	return CorpusOfDocuments(documents)
}

// CorpusOfDocuments is CorpusOf for texts that may have groups.
func CorpusOfDocuments(documents []Document) *Corpus {
	c := &Corpus{}
	for _, d := range documents {
		for int64(len(c.held)) <= c.size/pieceBytes {
			c.held = append(c.held, nil)
		}
		if last := &c.held[len(c.held)-1]; strings.TrimSpace(d.Text) != "" {
			*last = append(*last, d)
		}
		c.size += int64(len(d.Text)) + 1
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
		return len(c.held)
	}
	return int((c.size + pieceBytes - 1) / pieceBytes)
}

// Piece gives the texts of Documents.
func (c *Corpus) Piece(i int) ([]string, error) {
	documents, err := c.Documents(i)
	return TextsOf(documents), err
}

// Documents gives those, perhaps none, that start in the i-th 4,096 bytes.
func (c *Corpus) Documents(i int) (documents []Document, err error) {
	if i < 0 || i >= c.Pieces() {
		return nil, fmt.Errorf("the corpus has %d pieces, and no piece %d", c.Pieces(), i)
	} else if c.file == nil {
		return c.held[i], nil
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
		d, err := c.document(line)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d %w", c.path, c.lineAt(at), err)
		}
		at += int64(len(line))
		if strings.TrimSpace(d.Text) != "" {
			documents = append(documents, d)
		}
	}
	return documents, nil
}

func (c *Corpus) document(line []byte) (Document, error) {
	if len(line) > LongestDocument {
		return Document{}, fmt.Errorf("is longer than %d MB; put each document on a line of its own", LongestDocument>>20)
	}
	line = bytes.TrimSuffix(line, []byte("\n"))
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		return Document{}, errors.New("is not text in UTF-8; save the file in that encoding")
	}
	if !c.json || len(bytes.TrimSpace(line)) == 0 {
		return Document{Text: string(line)}, nil
	}
	read := struct{ Text, Group any }{Text: false} // null is a blank text, and no text at all is an error
	into := any(&read)
	if bytes.TrimSpace(line)[0] == '"' {
		into = &read.Text
	}
	err := json.Unmarshal(line, into)
	if err != nil {
		err = json.Unmarshal([]byte(pyjson.Standard(string(line))), into)
	}
	text, isText := read.Text.(string)
	if err != nil || !isText && read.Text != nil {
		return Document{}, errors.New(`is not a JSON object with a string under "text"`)
	}
	if read.Group == nil {
		return Document{Text: text}, nil
	}
	return Document{text, fmt.Sprint(read.Group)}, nil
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
