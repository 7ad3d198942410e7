package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/x448/float16"

	"loupe/internal/ceil"
	"loupe/internal/files"
	"loupe/internal/parallel"
	"loupe/nn/tensor"
)

const (
	maxHeader   = 100_000_000 // bytes: the format's own limit
	metadataKey = "__metadata__"
)

// entry is a tensor in a header. Its offsets count bytes from the header's end.
type entry struct {
	Type    string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// Decode parses the bytes of a safetensors file.
func Decode(data []byte) (*File, error) {
	s := newSource()
	if err := s.addSafetensors(bytes.NewReader(data), int64(len(data))); err != nil {
		return nil, err
	}
	return s.All()
}

func (s *Source) readHeader(header []byte) (map[string]entry, error) {
	var parts map[string]json.RawMessage
	if err := json.Unmarshal(header, &parts); err != nil {
		return nil, err
	}
	entries := make(map[string]entry, len(parts))
	for name, part := range parts {
		var e entry
		if name == metadataKey {
			if err := json.Unmarshal(part, &s.Metadata); err != nil {
				return nil, err
			}
		} else if json.Unmarshal(part, &e) != nil || e.Type == "" || e.Shape == nil {
			return nil, fmt.Errorf("tensor %s is described as %s", name, part)
		} else {
			entries[name] = e
		}
	}
	return entries, nil
}

// addSafetensors reads only the header, whose tensors must cover the rest of the file exactly.
func (s *Source) addSafetensors(r io.ReaderAt, size int64) error {
	var length [8]byte
	if _, err := r.ReadAt(length[:], 0); err != nil {
		return corrupt("it has no header")
	}
	n := little.Uint64(length[:])
	if n > uint64(min(size-8, maxHeader)) {
		return corrupt("its header claims %d bytes but the file has %d", n, size)
	}
	header := make([]byte, n)
	if _, err := r.ReadAt(header, 8); err != nil {
		return corrupt("its header is unreadable: %v", err)
	}
	entries, err := s.readHeader(header)
	if err != nil {
		return corrupt("its header is unreadable: %v", err)
	}
	body, end := io.NewSectionReader(r, 8+int64(n), size-8-int64(n)), int64(0)
	for _, name := range slices.SortedFunc(maps.Keys(entries), func(a, b string) int {
		x, y := entries[a].Offsets, entries[b].Offsets
		return slices.Compare(x[:], y[:])
	}) {
		e := entries[name]
		d := dtypes[e.Type]
		if d == nil {
			return fmt.Errorf("tensor %.80q has the type %.20q, which is not supported; save it as float32", name, e.Type)
		}
		values, ok := count(e.Shape, int(min(body.Size()-end, math.MaxInt))/d.size)
		if !ok || e.Offsets != [2]int64{end, end + int64(values*d.size)} {
			return corrupt("tensor %s claims the shape %v at bytes %v of %d", name, e.Shape, e.Offsets, body.Size())
		}
		end, s.types[name] = e.Offsets[1], d
		err := s.add(name, e.Shape, func(dst []float32, first int, check Check) error {
			return stream(dst, d, body, e.Offsets[0]+int64(first*d.size), check)
		})
		if err != nil {
			return err
		}
	}
	if end != body.Size() {
		return corrupt("its header describes %d bytes of tensors, and it has %d", end, body.Size())
	}
	return nil
}

// A thread reads a share of a tensor, and converts and checks each piece of that while it is in cache.
const shareValues, pieceValues = 1 << 20, 1 << 16

var buffers = sync.Pool{New: func() any { return new([8 * pieceValues]byte) }}

func stream(dst []float32, d *dtype, r io.ReaderAt, at int64, check Check) error {
	return parallel.Try(context.Background(), ceil.Div(len(dst), shareValues), func(i int) error {
		room := buffers.Get().(*[8 * pieceValues]byte)
		defer buffers.Put(room)
		for from := i * shareValues; from < min(len(dst), (i+1)*shareValues); from += pieceValues {
			piece := dst[from:min(len(dst), from+pieceValues)]
			data := tensor.BytesOf(piece)
			if d != f32 {
				data = room[:len(piece)*d.size]
			}
			if _, err := r.ReadAt(data, at+int64(from*d.size)); err != nil {
				return corrupt("a tensor is unreadable: %v", err)
			} else if d != f32 {
				d.convert(piece, data, 1)
			}
			if err := check.run(piece); err != nil {
				return err
			}
		}
		return nil
	})
}

// Write saves f as safetensors, in float16 if half is set and otherwise float32.
// Equal contents give equal bytes, and a failure leaves any file at path intact.
// A finite value too large for float16 is an error.
func Write(path string, f *File, half bool) error {
	if f == nil {
		return fmt.Errorf("cannot write %s: there is nothing to save", path)
	}
	names := slices.Sorted(maps.Keys(f.Tensors))
	header, err := encodeHeader(f, names, half)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return files.Stream(path, func(w io.Writer) error {
		if _, err := w.Write(header); err != nil {
			return err
		}
		for _, name := range names {
			data := tensor.BytesOf(f.Tensors[name].Data)
			if half {
				if data, err = halve(f.Tensors[name].Data); err != nil {
					return fmt.Errorf("cannot write %s: tensor %q: %w", path, name, err)
				}
			}
			if _, err := w.Write(data); err != nil {
				return err
			}
		}
		return nil
	})
}

// encodeHeader gives all that comes before the tensors, padded so that they are aligned.
func encodeHeader(f *File, names []string, half bool) ([]byte, error) {
	parts, e := map[string]any{}, entry{Type: "F32"}
	if half {
		e.Type = "F16"
	}
	if len(f.Metadata) > 0 {
		parts[metadataKey] = f.Metadata
	}
	for _, name := range names {
		t := f.Tensors[name]
		if name == metadataKey || !utf8.ValidString(name) {
			return nil, fmt.Errorf("the name %q is reserved, or is not UTF-8", name)
		} else if n, ok := count(t.Shape, math.MaxInt); !ok || n != len(t.Data) {
			return nil, fmt.Errorf("tensor %q: the shape %v does not fit its %d values", name, t.Shape, len(t.Data))
		}
		e.Shape, e.Offsets = append([]int{}, t.Shape...), [2]int64{e.Offsets[1], e.Offsets[1] + int64(len(t.Data)*dtypes[e.Type].size)}
		parts[name] = e
	}
	header, _ := json.Marshal(parts) // strings and numbers always encode
	if header = append(header, "       "[:-len(header)&7]...); len(header) > maxHeader {
		return nil, errors.New("its names and metadata take more than the 100 MB that safetensors allows")
	}
	return append(little.AppendUint64(nil, uint64(len(header))), header...), nil
}

func halve(values []float32) ([]byte, error) {
	data := make([]byte, 0, 2*len(values))
	for _, v := range values {
		h := float16.Fromfloat32(v)
		if h.IsInf(0) && !math.IsInf(float64(v), 0) {
			return nil, fmt.Errorf("%g overflows float16, whose limit is 65504; save as float32", v)
		}
		data = little.AppendUint16(data, h.Bits())
	}
	return data, nil
}
