package sae

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/sae/internal/vec"
)

// LoadOptions supplies what a file may leave out.
type LoadOptions struct {
	// Site, by any tool's name, is for a file that does not settle it. One that names another is refused.
	Site string
	// Scale is the factor that inputs were multiplied by, for a SAELens file
	// with expected_average_only_in.
	Scale float64
	// Centre, if set, overrides whether the file has each row's mean taken out.
	Centre *bool
	// Folded, if set, overrides whether it learnt a model with fold_ln and fold_value_biases.
	Folded *bool
	// Open, if set, gives the local path of one of the files, or fs.ErrNotExist.
	Open func(path string) (string, error)
}

// format is one library's way to store an autoencoder.
type format struct {
	weights string
	read    func(*stored) (*SAE, error)
}

var formats = []format{
	{lensWeights, readSAELens}, {"sae.safetensors", readSparsify}, {"ae.pt", readDictionaryLearning}, {"params.npz", readGemmaScope},
}

// Load reads a folder of SAELens, sparsify, dictionary_learning or Gemma Scope,
// or the file of weights in one. No code in a file is run.
func Load(path string, o LoadOptions) (*SAE, error) {
	s, err := load(path, o)
	if err != nil {
		return nil, fmt.Errorf("cannot load the autoencoder %s: %w", path, err)
	}
	return s, nil
}

// Folder is the folder of the autoencoder that Load finds at path.
func Folder(path string) string {
	if formatOf(path) != nil {
		return filepath.Dir(path)
	}
	return filepath.Clean(path)
}

// formatOf is nil unless path names a file of weights.
func formatOf(path string) *format {
	for _, f := range formats {
		if ext := filepath.Ext(f.weights); filepath.Base(path) == f.weights || ext != ".safetensors" && filepath.Ext(path) == ext {
			return &format{filepath.Base(path), f.read}
		}
	}
	return nil
}

func load(path string, o LoadOptions) (*SAE, error) {
	st, candidates := &stored{LoadOptions: o, dir: Folder(path)}, formats
	if f := formatOf(path); f != nil {
		candidates = []format{*f}
	}
	var absent error
	for _, f := range candidates {
		local, err := st.open(f.weights)
		if errors.Is(err, fs.ErrNotExist) {
			absent = cmp.Or(absent, err)
			continue
		} else if err != nil {
			return nil, err
		}
		read := checkpoint.Read
		if filepath.Ext(f.weights) == ".npz" {
			read = checkpoint.ReadNumpy
		}
		if st.File, err = read(local); err != nil {
			return nil, err
		}
		st.Unwrap("W_dec", "decoder.weight")
		s, err := f.read(st)
		if err != nil {
			return nil, err
		}
		return s, st.finish(s)
	}
	var names []string
	for _, f := range candidates {
		names = append(names, f.weights)
	}
	if o.Open != nil { // it may have had only a cache to look in
		return nil, fmt.Errorf("found no %s: %w", strings.Join(names, " or "), absent)
	}
	return nil, fmt.Errorf("there is no %s in %s", strings.Join(names, " or "), st.dir)
}

// stored is a folder being read. Its methods note faults, which finish reports.
type stored struct {
	LoadOptions
	*checkpoint.File
	dir    string
	faults []string
}

func (st *stored) open(name string) (string, error) {
	path := filepath.Join(st.dir, name)
	if st.Open != nil {
		return st.Open(path)
	}
	_, err := os.Stat(path)
	return path, err
}

// maxJSON is the most bytes of settings or of labels.
const maxJSON = 64 << 20

func (st *stored) json(name string, into any) error { return st.settings(name, json.Unmarshal, into) }

func (st *stored) settings(name string, parse func([]byte, any) error, into any) error {
	path, err := st.open(name)
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxJSON {
		return cmp.Or(err, fmt.Errorf("%s must be a file of at most %d MB", name, maxJSON>>20))
	}
	text, err := files.ReadText(path)
	if err == nil {
		err = parse(text, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (st *stored) has(name string) bool {
	_, ok := st.Tensors[name]
	return ok
}

// start makes an autoencoder of the size of the tensor that holds the decoder.
// The format says which way round that is, since the two sides may be equal.
func (st *stored) start(kind Kind, decoder string, transposed bool) (*SAE, error) {
	shape := slices.Clone(st.Tensors[decoder].Shape)
	if len(shape) != 2 {
		return nil, fmt.Errorf("it has no matrix %s, only %.200q", decoder, slices.Sorted(maps.Keys(st.Tensors)))
	}
	if transposed {
		slices.Reverse(shape)
	}
	s, err := New(kind, shape[1], shape[0])
	if err == nil {
		st.matrix(s.Decoder, decoder, transposed)
	}
	return s, err
}

// take removes a tensor, and gives its values if it is sound.
func (st *stored) take(name string, shape ...int) []float32 {
	t, ok := st.Tensors[name]
	delete(st.Tensors, name)
	switch {
	case !ok:
		st.faults = append(st.faults, name+" is missing")
	case !slices.Equal(t.Shape, shape):
		st.faults = append(st.faults, fmt.Sprintf("%s has shape %v instead of %v", name, t.Shape, shape))
	case !nn.Finite(t.Data):
		st.faults = append(st.faults, name+" holds NaN or infinity")
	default:
		return t.Data
	}
	return nil
}

func (st *stored) matrix(into nn.Matrix, name string, transposed bool) {
	if transposed {
		into = into.T()
	}
	if values := st.take(name, into.Rows, into.Cols); values != nil {
		into.CopyFrom(nn.MatrixOf(values, into.Rows, into.Cols))
	}
}

func (st *stored) vector(into []float32, name string) { copy(into, st.take(name, len(into))) }

func (st *stored) scalar(name string) float32 {
	if values := st.take(name); values != nil {
		return values[0]
	}
	return 0
}

// finish checks what a format's reader made, and applies the options.
func (st *stored) finish(s *SAE) error {
	for _, name := range slices.Sorted(maps.Keys(st.Tensors)) {
		st.faults = append(st.faults, fmt.Sprintf("%.80q is no part of it", name))
	}
	switch {
	case len(st.faults) > 0:
		return fmt.Errorf("its tensors do not make a %s autoencoder: %s", s.Kind, strings.Join(st.faults[:min(len(st.faults), 5)], "; "))
	case s.Kind == TopK && (s.K < 1 || s.K > s.Features() || s.GroupMax && s.Features()%s.K != 0):
		return fmt.Errorf("its k is %d, which does not suit its %d features", s.K, s.Features())
	case st.Site != "" && s.Site != "" && !mayBeOneSite(st.Site, cmp.Or(s.origin.name, s.Site)):
		return fmt.Errorf("it was trained on %s, so it cannot be used at %s", s.Site, st.Site)
	case st.Scale != 0:
		return errors.New("it takes no scale: only a SAELens file with expected_average_only_in does")
	}
	if st.Site != "" && (s.Site == "" || s.origin.unsure) {
		s.named(st.Site)
		s.origin.unsure = false
	}
	if st.Centre != nil {
		s.Centre, s.origin.Centre = *st.Centre, nil
	}
	if st.Folded != nil {
		s.origin.FoldNorms, s.origin.FoldValues = *st.Folded, *st.Folded
	}
	return st.readLabels(s)
}

// foldScale makes an autoencoder of x out of one of x times factor. Features stay.
func (s *SAE) foldScale(factor float64) {
	vec.Scale(s.Encoder.Data, float32(factor))
	vec.Scale(s.Decoder.Data, float32(1/factor))
	vec.Scale(s.DecoderBias, float32(1/factor))
}
