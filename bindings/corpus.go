package bindings

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"loupe/data"
	"loupe/internal/files"
	"loupe/nn/language"
)

// openCorpus streams lines of text or JSON. Any other table is read whole, for its column of texts.
func openCorpus(ctx context.Context, path string) (*language.Corpus, error) {
	if !data.IsTable(path) || jsonLines(path) {
		return language.OpenCorpus(path)
	}
	t, err := data.Read(ctx, path, data.Options{Columns: []string{data.TextColumn}})
	if err != nil {
		return nil, err
	}
	t = t.Blank("")
	texts, err := t.Texts(data.TextColumn)
	groups := make([]string, len(texts))
	if err == nil && t.Has(data.GroupColumn) {
		groups, err = t.Texts(data.GroupColumn)
	}
	if err != nil {
		return nil, err
	}
	documents := make([]language.Document, len(texts))
	for i, text := range texts {
		documents[i] = language.Document{Text: text, Group: data.Label(groups[i])}
	}
	return language.CorpusOfDocuments(documents), nil
}

// jsonLines reports whether a file is named as JSON Lines, and starts with a row. One that cannot be read passes, for its reader to say why.
func jsonLines(path string) bool {
	if !slices.Contains([]string{".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(path))) {
		return false
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return true
	}
	f, err := os.Open(path)
	if err != nil {
		return true
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(files.Text(f), 256))
	return bytes.IndexAny(bytes.TrimSpace(start), "[`") != 0
}
