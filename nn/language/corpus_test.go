package language

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func readCorpus(t *testing.T, name, content string) (texts []string, err error) {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	c, err := OpenCorpus(path)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return documents(c)
}

func documents(c *Corpus) (texts []string, _ error) {
	for text, err := range c.All() {
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

func TestEachDocumentIsInOnePiece(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		var texts []string
		for i := range 1 + random.IntN(8) {
			size := []int{1, 2, pieceBytes - 2, pieceBytes - 1, pieceBytes, 3*pieceBytes - 1}[random.IntN(6)]
			texts = append(texts, strings.Repeat(string(rune('a'+i)), size))
		}
		ending := []string{"\n", "\r\n", "\n\n", "\r"}[random.IntN(4)]
		got, err := readCorpus(t, "a.txt", strings.Join(texts, ending)+ending[:random.IntN(2)])
		if listed, _ := documents(CorpusOf(texts)); err != nil || !slices.Equal(got, texts) || !slices.Equal(listed, texts) {
			t.Fatalf("of %d documents, read %d and listed %d; error %v", len(texts), len(got), len(listed), err)
		}
	}
}

func TestCorpusFormats(t *testing.T) {
	got, err := readCorpus(t, "a.jsonl", "\uFEFF"+`{"text": "a\nb", "label": NaN}`+"\n\n"+`{"text": "é"}`+"\n"+`{"text": null}`+"\n"+`"NaN"`)
	if err != nil || !slices.Equal(got, []string{"a\nb", "é", "NaN"}) {
		t.Errorf("got %q, %v", got, err)
	}
	got, err = readCorpus(t, "a.txt", "\xff\xfea\x00\r\x00\n\x00\xe9\x00")
	if err != nil || !slices.Equal(got, []string{"a", "é"}) {
		t.Errorf("UTF-16 gives %q, %v", got, err)
	}
	for want, file := range map[string][2]string{
		"line 2 is not a JSON object": {"a.jsonl", `{"text": "a"}` + "\r\n" + `{"body": "a"}`},
		"line 1 is not text in UTF-8": {"a.txt", "caf\xe9"},
		".parquet form":               {"a.parquet", "PAR1"},
		"not a file with text":        {"a.txt", ""},
	} {
		if _, err := readCorpus(t, file[0], file[1]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}
