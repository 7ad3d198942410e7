// Package resume keeps a long run's whole state in one safetensors file, so that
// a kill or a full disk at any moment leaves the last state good.
package resume

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"

	"loupe/internal/digest"
	"loupe/internal/files"
	"loupe/nn"
	"loupe/nn/checkpoint"
)

// Keys of a file's metadata.
const (
	versionKey = "loupe.resume"
	runKey     = "loupe.run"
	stateKey   = "loupe.state"
	digestKey  = "loupe.digest"
	version    = "1"
)

// Arrays names the large parts of a state.
type Arrays map[string][]float32

// Digest is a hash of the names and values.
func (a Arrays) Digest() string { return digest.Arrays(a) }

func seal(state string, arrays Arrays) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(arrays.Digest()+state)))
}

// Save replaces the file at path, or leaves it as it was. run describes, for a
// reader, all that decides the run's result. state is kept as JSON, which holds
// finite floats exactly.
func Save(path, run string, state any, arrays Arrays) error {
	text, err := json.Marshal(state)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	f := &checkpoint.File{Tensors: map[string]checkpoint.Tensor{},
		Metadata: map[string]string{versionKey: version, runKey: run, stateKey: string(text), digestKey: seal(string(text), arrays)}}
	for name, values := range arrays {
		f.Tensors[name] = checkpoint.Tensor{Shape: []int{len(values)}, Data: values}
	}
	files.Supersede(path)
	return checkpoint.Write(path, f, false)
}

// ErrOtherRun marks a file that is sound, but was saved by a run with other settings.
var ErrOtherRun = errors.New("it holds another run")

// Load fills state, which is a pointer, and the arrays, which have their lengths
// already, from what Save wrote for the same run. If there is no such file it
// gives false. The arrays change only if it gives true.
func Load(path, run string, state any, arrays Arrays) (found bool, err error) {
	f, err := checkpoint.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := restore(f, run, state, arrays); err != nil {
		return false, fmt.Errorf("cannot resume from %s: %w", path, err)
	}
	return true, nil
}

func restore(f *checkpoint.File, run string, state any, arrays Arrays) error {
	switch v := f.Metadata[versionKey]; {
	case v == "":
		return errors.New("it is not a saved training state; name another file")
	case v != version:
		return fmt.Errorf("it is in format version %.20q, and this loupe reads version %s: use a newer loupe", v, version)
	case f.Metadata[runKey] != run:
		return fmt.Errorf("%w, %.500q, and this one is %q; use the same settings, or another file to start afresh", ErrOtherRun, f.Metadata[runKey], run)
	}
	saved := Arrays{}
	for name, t := range f.Tensors {
		saved[name] = t.Data
	}
	if seal(f.Metadata[stateKey], saved) != f.Metadata[digestKey] {
		return errors.New("its values are damaged; delete it to start afresh")
	}
	if !maps.EqualFunc(saved, arrays, func(a, b []float32) bool { return len(a) == len(b) }) {
		return errors.New("its arrays do not fit this run's; delete it to start afresh")
	}
	if err := json.Unmarshal([]byte(f.Metadata[stateKey]), state); err != nil {
		return fmt.Errorf("its state is damaged: %w", err)
	}
	for name, values := range arrays {
		copy(values, saved[name])
	}
	return nil
}

var fingerprintsRest = regexp.MustCompile(`\b([0-9a-f]{32})\+[0-9a-f]{32}\b`)

// ByWeightsAlone is how the first files of this format describe a run: with the digest
// of the weights for a model's fingerprint. None of them is of a model with hooks.
func ByWeightsAlone(run string) string { return fingerprintsRest.ReplaceAllString(run, "$1") }

// Holds reports whether the file at path was saved for run.
func Holds(path, run string) bool {
	f, err := checkpoint.Read(path)
	return err == nil && f.Metadata[runKey] == run
}

// Find gives the file for a run of m, and the run as that file describes it. name gives a run's path.
func Find(m *nn.Model, run string, name func(run string) string) (path, described string) {
	if former := ByWeightsAlone(run); former != run && !m.Hooked() && Holds(name(former), former) {
		run = former
	}
	return name(run), run
}
