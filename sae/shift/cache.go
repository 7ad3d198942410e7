package shift

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"os"
	"path/filepath"

	"loupe/internal/digest"
	"loupe/internal/files"
	"loupe/nn"
	"loupe/sae"
)

// cacheVersion is part of every key, so that a change of method or format finds nothing old.
const cacheVersion = 2

// keyOf hashes all that decides a result. If that cannot be known, it gives nn.ErrUnknown.
func keyOf(m *nn.Model, examples []sae.Example, description []any) (string, error) {
	var key digest.Hash
	key.Add(cacheVersion, m, description)
	contents := sha256.New()
	for _, e := range examples {
		contents.Write(e.Content())
	}
	key.Add(contents.Sum(nil))
	return key.Sum()
}

// remember gives what compute gave before for the same model, examples and description, if the
// folder has it. A file ends with the hash of its contents, and a damaged one is replaced.
func remember[T any](folder string, m *nn.Model, examples []sae.Example, description []any, compute func() (T, error)) (value T, err error) {
	if folder == "" {
		return compute()
	}
	key, err := keyOf(m, examples, description)
	if err != nil {
		return compute()
	}
	path := filepath.Join(folder, key)
	if stored, err := os.ReadFile(path); err == nil && len(stored) > sha256.Size {
		content, sum := stored[:len(stored)-sha256.Size], stored[len(stored)-sha256.Size:]
		if sha256.Sum256(content) == [sha256.Size]byte(sum) && gob.NewDecoder(bytes.NewReader(content)).Decode(&value) == nil {
			return value, nil
		}
	}
	if value, err = compute(); err != nil {
		return value, err
	}
	var content bytes.Buffer
	if err := gob.NewEncoder(&content).Encode(value); err != nil {
		return value, err
	}
	sum := sha256.Sum256(content.Bytes())
	_ = files.Write(path, append(content.Bytes(), sum[:]...)) // a full cache costs time, and not the result
	return value, nil
}
