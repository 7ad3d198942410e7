package language

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"loupe/nn/resume"
)

// GenerateOnce is Generate, with the result kept in a folder, where a call with the
// same model, prompts and options finds it.
func (m *Model) GenerateOnce(ctx context.Context, folder string, prompts [][]int, o GenerateOptions) (out []Generation, err error) {
	if m.Hooked() || len(o.Hooks) > 0 {
		return nil, errors.New("text that is written under hooks cannot be cached, as nothing tells one hook from another")
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%s %q %v %v %v %q", resume.Weights(m.Model).Digest(), m.Transformer().Describe(), m.EOS, prompts,
		[]any{o.Tokens, o.Temperature, o.TopK, o.TopP, o.Seed}, o.Stop)
	for id := range m.Tokenizer.Len() {
		fmt.Fprintf(hash, "%q", m.Tokenizer.Piece(id))
	}
	key := fmt.Sprintf("%.16x", hash.Sum(nil))
	if found, _ := resume.Load(filepath.Join(folder, key), key, &out, nil); found { // a damaged file is written again
		return out, nil
	}
	if out, err = m.Generate(ctx, prompts, o); err != nil {
		return nil, err
	}
	return out, resume.Save(filepath.Join(folder, key), key, out, nil)
}
