package shift

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"unsafe"

	"loupe/envs"
	"loupe/internal/files"
	"loupe/nn"
	"loupe/sae"
)

// cacheVersion is part of every key, so that a change of method or format finds nothing old.
const cacheVersion = 1

// key hashes all that decides a result.
type key struct{ hash.Hash }

func (k key) add(parts ...any) key {
	for _, part := range parts {
		if values, ok := part.([]float32); ok {
			_, _ = fmt.Fprintln(k, len(values)) // a hash takes any bytes
			k.Write(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values)))
		} else {
			_, _ = fmt.Fprintf(k, "%#v\n", part)
		}
	}
	return k
}

func (k key) examples(examples []sae.Example) key {
	frame := make([]byte, envs.FrameBytes)
	for _, e := range examples {
		if k.add(e.Tokens); e.State != nil {
			e.State.Render(frame)
			k.Write(frame)
		}
	}
	return k
}

func (k key) set(set *sae.Set) {
	for _, s := range set.SAEs {
		k.add(s.Site, s.Kind, s.K, s.GroupMax, s.SubtractBias, s.Centre, s.Norm, s.Encoder.Data, s.Decoder.Data,
			s.EncoderBias, s.DecoderBias, s.Threshold, s.MagnitudeLog, s.MagnitudeBias)
	}
	k.add(set.FirstToken)
}

// model adds the weights, and the site's activations on one example, which tell apart
// architectures that have the same weights.
func (k key) model(ctx context.Context, m *nn.Model, site string, e sae.Example) error {
	for _, p := range m.Params() {
		k.add(p.Name, p.Data)
	}
	in, err := sae.Input(m, []sae.Example{e})
	if err != nil {
		return err
	}
	r, err := m.Run(ctx, in, nn.RunOptions{Cache: []string{site}, NoOutputs: true})
	if err == nil {
		k.add(site, r.Cache[site].Floats())
	}
	return err
}

// remember gives what compute gave before for the same model, site, examples and description,
// if the folder has it. Hooks cannot be hashed, so a model that has any is always run. A file
// ends with the hash of its contents, and a damaged one is replaced.
func remember[T any](ctx context.Context, folder string, m *nn.Model, site string, examples []sae.Example,
	describe func(key), compute func() (T, error)) (value T, err error) {
	if folder == "" || m.Hooked() || len(examples) == 0 {
		return compute()
	}
	k := key{sha256.New()}.add(cacheVersion).examples(examples)
	if err := k.model(ctx, m, site, examples[0]); err != nil {
		return value, err
	}
	describe(k)
	path := filepath.Join(folder, fmt.Sprintf("%.16x", k.Sum(nil)))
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
