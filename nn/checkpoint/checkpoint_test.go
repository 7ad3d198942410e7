package checkpoint

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// ramps returns the tensors that testdata/generate.py saves.
func ramps() map[string]Tensor {
	tensors := map[string]Tensor{}
	for name, shape := range map[string][]int{
		"plain": {2, 3}, "channels_last": {2, 3, 2, 2}, "transposed": {3, 4}, "offset": {3, 2}, "tied": {4},
		"stepped": {4}, "parameter": {5}, "half": {2, 2}, "bfloat16": {2, 2}, "double": {2, 2}, "scalar": {}, "empty": {0, 3},
	} {
		n, _ := count(shape, 100)
		t := Tensor{Shape: shape, Data: make([]float32, n)}
		for i := range t.Data {
			t.Data[i] = float32(i-3) / 4
		}
		tensors[name] = t
	}
	return tensors
}

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func readBytes(t *testing.T, dir string, data []byte) (*File, error) {
	t.Helper()
	path := filepath.Join(dir, "weights.bin")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

var readable = []string{"top.pth", "training.pth", "legacy.pth", "extras.pth", "cuda.pth", "elsewhere.pth", "model.pth", "negated.pth", "torch.safetensors"}

func TestReadsWhatPyTorchSaves(t *testing.T) {
	for _, name := range readable {
		f, err := readBytes(t, t.TempDir(), fixture(t, name))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !reflect.DeepEqual(f.Tensors, ramps()) {
			t.Errorf("%s: got %v", name, f.Tensors)
		}
	}
	if _, err := os.Stat("payload-ran"); err == nil {
		t.Error("the pickled call in extras.pth ran")
	}
}

func TestReadsThirdPartyPolicy(t *testing.T) {
	const path = "../../../shared/procgen/checkpoints/model_160022528.pth"
	if _, err := os.Stat(path); err != nil {
		t.Skip("the third-party checkpoint is not beside the repository")
	}
	f, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	for _, tensor := range f.Tensors {
		total += len(tensor.Data)
	}
	if len(f.Tensors) != 36 || total != 626256 {
		t.Errorf("got %d tensors of %d values", len(f.Tensors), total)
	}
}

func TestErrorsNameFileAndCause(t *testing.T) {
	header := func(json string) []byte {
		return append(binary.LittleEndian.AppendUint64(nil, uint64(len(json))), json...)
	}
	terabyte := binary.LittleEndian.AppendUint64(nil, 1<<40)
	flipped := fixture(t, "top.pth")
	flipped[bytes.Index(flipped, []byte("channels_last"))] ^= 1
	for _, c := range []struct {
		data []byte
		want string
	}{
		{nil, "empty"},
		{[]byte("<!DOCTYPE html>\x1b[2J"), "neither"},
		{[]byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"), "git lfs pull"},
		{fixture(t, "top.pth")[:2000], "truncated"},
		{flipped, "checksum"},
		{fixture(t, "whole.pth"), "torch.nn.modules.linear.Linear"},
		{fixture(t, "whole_legacy.pth"), "state_dict()"},
		{fixture(t, "terabyte.pth"), "claims the shape [1048576 262144]"},
		{fixture(t, "sparse.pth"), "unsupported kind"},
		{fixture(t, "bare.pth"), "a dictionary of tensors"},
		{[]byte("\x80\x02}."), "plain pickle"},
		{slices.Concat([]byte("\x80\x04\x8e"), terabyte, []byte(".")), "claims 1099511627776 bytes"},
		{slices.Concat(terabyte, []byte("{}")), "claims 1099511627776 bytes"},
		{header(`{"w":{"dtype":"U8","shape":[1099511627776],"data_offsets":[0,1099511627776]}}`), "truncated"},
	} {
		_, err := readBytes(t, t.TempDir(), c.data)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "weights.bin") {
			t.Errorf("got %v, want the file's name and %q", err, c.want)
		}
	}
	if _, err := Read(t.TempDir()); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a folder gave %v", err)
	}
}

func TestDamageNeverPanics(t *testing.T) {
	rng, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	for _, name := range readable {
		whole := fixture(t, name)
		for range 150 {
			cut := rng.IntN(len(whole))
			if _, err := readBytes(t, dir, whole[:cut]); err == nil {
				t.Fatalf("%s cut at %d was accepted", name, cut)
			}
			damaged := slices.Clone(whole)
			damaged[cut] = byte(rng.Uint32())
			if _, err := readBytes(t, dir, damaged); err != nil && strings.ContainsAny(err.Error(), "\x1b\n\x00") {
				t.Fatalf("%s: control characters in %q", name, err)
			}
		}
	}
}

func TestWriteRoundTripsWithEqualBytes(t *testing.T) {
	want := &File{Tensors: ramps(), Metadata: map[string]string{"theme": "loupe", "note": "é\n"}}
	for _, half := range []bool{false, true} {
		var saved [2][]byte
		for i := range saved {
			path := filepath.Join(t.TempDir(), "w.safetensors")
			if err := Write(path, want, half); err != nil {
				t.Fatal(err)
			}
			saved[i], _ = os.ReadFile(path)
		}
		got, err := Decode(saved[0])
		if err != nil || !reflect.DeepEqual(got, want) || !bytes.Equal(saved[0], saved[1]) {
			t.Errorf("half=%v: got %v, %v", half, got, err)
		}
	}
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "w.safetensors")
	if err := Write(path, &File{Tensors: ramps()}, true); err != nil {
		t.Fatal(err)
	}
	for want, tensor := range map[string]Tensor{
		"overflows float16": {Shape: []int{2}, Data: []float32{float32(math.Inf(1)), 7e4}},
		"does not fit":      {Shape: []int{3}, Data: []float32{1}},
	} {
		if err := Write(path, &File{Tensors: map[string]Tensor{"w": tensor}}, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := Write(filepath.Join(path, "below"), &File{}, false); err == nil {
		t.Error("wrote below a file")
	}
	left, _ := os.ReadDir(dir)
	if f, err := Read(path); err != nil || len(f.Tensors) != len(ramps()) || len(left) != 1 {
		t.Errorf("got %v and the files %v", err, left)
	}
}

func TestPyTorchLoadsWhatIsWritten(t *testing.T) {
	python := os.Getenv("LOUPE_PYTHON")
	if python == "" {
		t.Skip("set LOUPE_PYTHON to a Python with torch and safetensors")
	}
	dir := t.TempDir()
	for name, half := range map[string]bool{"full": false, "half": true} {
		if err := Write(filepath.Join(dir, name), &File{Tensors: ramps()}, half); err != nil {
			t.Fatal(err)
		}
	}
	const script = `
import sys, torch
from safetensors.torch import load_file
want = load_file("testdata/torch.safetensors")
for name in "full", "half":
    got = load_file(sys.argv[1] + "/" + name)
    assert got.keys() == want.keys() and all(torch.equal(got[k].float(), want[k].float()) for k in want)
`
	if out, err := exec.Command(python, "-c", script, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
