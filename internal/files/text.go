package files

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decoder turns text that starts with a byte-order mark, of UTF-8 or UTF-16, into
// UTF-8 without one. It leaves all other bytes alone, and never fails.
func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Text reads users' text as UTF-8, whatever byte-order mark it starts with.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// Decode is Text for what is already in memory. With no mark, it copies nothing.
func Decode(text string) string {
	decoded, _, _ := transform.String(decoder(), text)
	return decoded
}

// ReadText is Text for a whole file.
func ReadText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(decoder(), data)
	return data, err
}
