package files

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTextIsUTF8WhateverItsMark(t *testing.T) {
	long := strings.Repeat("é", 5000)
	for saved, want := range map[string]string{
		"":                       "",
		"a":                      "a",
		"\ufeff":                 "",
		"\ufeff" + long:          long,
		"\xff\xfea\x00\xe9\x00":  "aé",
		"\xfe\xff\x00a\x00\xe9":  "aé",
		"\xff\xfe=\xd8\x00\xde":  "😀",
		"caf\xe9 stays as it is": "caf\xe9 stays as it is",
		long + "\ufeff":          long + "\ufeff",
	} {
		path := filepath.Join(t.TempDir(), "text")
		if err := os.WriteFile(path, []byte(saved), 0o666); err != nil {
			t.Fatal(err)
		}
		whole, err := ReadText(path)
		if err != nil {
			t.Fatal(err)
		}
		streamed, err := io.ReadAll(Text(strings.NewReader(saved)))
		if err != nil {
			t.Fatal(err)
		}
		for _, got := range []string{string(whole), string(streamed), Decode(saved)} {
			if got != want {
				t.Errorf("%.20q is read as %.20q, want %.20q", saved, got, want)
			}
		}
	}
}
