package checkpoint

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/nlpodyssey/gopickle/types"
)

const (
	legacyMagic = "1950a86a20f9469cfc6c"
	maxAxes     = 64
)

// storage is a flat block of values that tensors may share.
type storage struct {
	key   string
	dtype *dtype
	data  []byte
}

// view is a tensor as PyTorch records it. Offset and strides count elements.
type view struct {
	storage        *storage
	offset         int
	shape, strides []int
	negated        bool
}

// pickled is what torch.save was given, before its tensors are gathered.
type pickled struct {
	root    any
	archive *archive // which has the storages, unless they are read already
	left    int      // elements that may still be gathered
	values  int      // how many have been converted
}

// allowance is how many bytes may be unzipped from a file, and how many elements
// gathered. It leaves room for compression, tied weights and expanded axes.
func allowance(file []byte) int { return 8*len(file) + 16<<20 }

// decodeZip reads the format of PyTorch 1.6 and later: NAME/data.pkl and one
// record NAME/data/KEY for each storage.
func decodeZip(data []byte) (*pickled, error) {
	z, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, corrupt("its zip directory is unreadable: %v", err)
	}
	a := archive{records: map[string]*zip.File{}, left: uint64(allowance(data))}
	for _, f := range z.File {
		_, name, _ := strings.Cut(f.Name, "/")
		a.records[name] = f
	}
	if a.records["constants.pkl"] != nil {
		return nil, errors.New("this is a TorchScript program; save its weights with torch.save(model.state_dict(), path)")
	}
	if a.records["data.pkl"] == nil {
		return nil, errors.New("this zip archive has no data.pkl, so PyTorch did not save it; unzip it if it holds the weights")
	}
	if order, err := a.read("byteorder"); err == nil && string(order) == "big" {
		return nil, errors.New("its tensors are big-endian; load and save it again on a little-endian machine")
	}
	program, err := a.read("data.pkl")
	if err != nil {
		return nil, err
	}
	root, _, err := unpickle(program, map[string]*storage{})
	if err != nil {
		return nil, err
	}
	return &pickled{root: root, archive: &a, left: allowance(data)}, nil
}

type archive struct {
	records map[string]*zip.File
	left    uint64 // bytes that may still be unzipped
}

func (a *archive) read(name string) ([]byte, error) {
	f := a.records[name]
	if f == nil {
		return nil, corrupt("record %s is missing", name)
	}
	if f.UncompressedSize64 > a.left {
		return nil, corrupt("record %s claims %d bytes", name, f.UncompressedSize64)
	}
	a.left -= f.UncompressedSize64
	r, err := f.Open()
	if err != nil {
		return nil, corrupt("record %s: %v", name, err)
	}
	defer r.Close()
	buf := bytes.NewBuffer(make([]byte, 0, f.UncompressedSize64+bytes.MinRead))
	_, err = io.Copy(buf, r)
	unchecked := f.CRC32 == 0 && errors.Is(err, zip.ErrChecksum) // torch.save can be told to omit checksums
	if err != nil && !unchecked {
		return nil, corrupt("record %s: %v", name, err)
	}
	return buf.Bytes(), nil
}

// decodeLegacy reads the older format: five pickles (magic number, version,
// machine, object, storage keys), then each storage behind its element count.
func decodeLegacy(data []byte) (*pickled, error) {
	storages := map[string]*storage{}
	var parts [5]any
	rest := data
	for i := range parts {
		var err error
		if parts[i], rest, err = unpickle(rest, storages); err != nil {
			return nil, err
		}
		if magic, ok := parts[0].(*big.Int); !ok || magic.Text(16) != legacyMagic {
			return nil, errors.New("this is a plain pickle; save the weights with torch.save(model.state_dict(), path)")
		}
	}
	keys, ok := parts[4].(*types.List)
	if !ok {
		return nil, corrupt("its list of storages is missing")
	}
	for _, key := range *keys {
		name, _ := key.(string)
		s := storages[name]
		if s == nil {
			return nil, fmt.Errorf("storage %.40q has an unknown type; save only floating-point or integer tensors", name)
		}
		if len(rest) < 8 {
			return nil, corrupt("storage %s is missing", name)
		}
		n := little.Uint64(rest)
		if rest = rest[8:]; n > uint64(len(rest))/uint64(s.dtype.size) {
			return nil, corrupt("storage %s claims %d values where %d bytes remain", name, n, len(rest))
		}
		s.data, rest = rest[:n*uint64(s.dtype.size)], rest[n*uint64(s.dtype.size):]
	}
	return &pickled{root: parts[3], left: allowance(data)}, nil
}

// weights gives the tensors that stateDict finds.
func (p *pickled) weights() (*File, error) {
	views, err := stateDict(p.root, 0)
	if err != nil {
		return nil, err
	}
	f := &File{Tensors: make(map[string]Tensor, len(views))}
	for _, name := range slices.Sorted(maps.Keys(views)) {
		if f.Tensors[name], err = p.tensor(views[name]); err != nil {
			return nil, fmt.Errorf("tensor %.80q: %w", name, err)
		}
	}
	return f, nil
}

// tensor copies a view into contiguous memory.
func (p *pickled) tensor(v *view) (t Tensor, err error) {
	if s := v.storage; s.data == nil && p.archive != nil {
		if s.data, err = p.archive.read("data/" + s.key); err != nil {
			return t, err
		}
	}
	n, ok := count(v.shape, p.left)
	if !ok || len(v.shape) > maxAxes || len(v.shape) != len(v.strides) || n > 0 && !v.inBounds() {
		return t, corrupt("it claims the shape %v but has %d bytes", v.shape, len(v.storage.data))
	}
	p.left -= n
	t = Tensor{Shape: slices.Clone(v.shape), Data: make([]float32, n)}
	if n > 0 {
		v.gather(t.Data, 0, v.offset)
	}
	for i := 0; v.negated && i < n; i++ {
		t.Data[i] = -t.Data[i]
	}
	return t, nil
}

// inBounds reports whether every element of a non-empty view lies in its storage.
func (v *view) inBounds() bool {
	room := len(v.storage.data)/v.storage.dtype.size - 1 - v.offset
	if v.offset < 0 || room < 0 {
		return false
	}
	for i, side := range v.shape {
		reach, ok := count([]int{side - 1, v.strides[i]}, max(room, 1))
		if room -= reach; !ok || room < 0 {
			return false
		}
	}
	return true
}

// gather fills dst with the axes from axis on, starting at an element of the storage.
func (v *view) gather(dst []float32, axis, start int) {
	s := v.storage
	if axis >= len(v.shape)-1 {
		stride := 0
		if len(dst) > 1 {
			stride = v.strides[axis]
		}
		s.dtype.convert(dst, s.data[start*s.dtype.size:], stride)
		return
	}
	inner := len(dst) / v.shape[axis]
	for i := range v.shape[axis] {
		v.gather(dst[i*inner:(i+1)*inner], axis+1, start+i*v.strides[axis])
	}
}
