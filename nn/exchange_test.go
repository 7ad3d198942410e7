package nn

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
)

func twoTexts() *Tensor {
	t := must(tensor.From([]float32{1, 2, 3, 4, 5, 6, 0, 0}, []string{"batch", "position", "head"}, []int{2, 2, 2}))
	return must(t.Ragged([]int{2, 1}, "position"))
}

func TestExportedTensorsComeBack(t *testing.T) {
	x := run(t, untrained(t), randomFrames(2), RunOptions{Cache: []string{middle}}).Cache[middle]
	for file, names := range map[string][2]string{"a.npy": {middle, ""}, "a.npz": {middle, middle}, "b.npz": {"", loneName},
		"a.safetensors": {middle, middle}, "b.safetensors": {"", ""}} {
		path := filepath.Join(t.TempDir(), file)
		if err := Export(path, map[string]*Tensor{names[0]: x}); err != nil {
			t.Fatal(err)
		}
		back, err := Import(path, nil)
		if names[1] != "" && err == nil {
			back = back.(checkpoint.Dict)[names[1]]
		}
		if y, _ := back.(*Tensor); err != nil || y == nil || !slices.Equal(y.Axes(), x.Axes()) || !same(x, y) {
			t.Errorf("%s gave %v, %v", file, back, err)
		}
		_, err = Import(path, []string{"a", "b"})
		wantError(t, err, "has 2 axes")
	}
	wantError(t, Export(filepath.Join(t.TempDir(), "a.npy"), map[string]*Tensor{"a": x, "b": x}), "holds one tensor")
	wantError(t, Export(filepath.Join(t.TempDir(), "a.txt"), map[string]*Tensor{"a": x}), "must end in")
}

func TestTheFirstVersionOfExportsOpens(t *testing.T) {
	back := checked(Import("testdata/tensors-1.safetensors", nil)).(checkpoint.Dict)["z"].(*Tensor)
	if want := twoTexts(); back.Describe() != want.Describe() || !same(back, want) {
		t.Errorf("got %v", back)
	}
}

func TestNumPyReadsExports(t *testing.T) {
	if exec.Command("python3", "-c", "import numpy").Run() != nil {
		t.Skip("needs python3 with NumPy")
	}
	dir := t.TempDir()
	for _, file := range []string{"a.npy", "a.npz"} {
		if err := Export(filepath.Join(dir, file), map[string]*Tensor{"z": must(twoTexts().Permute("batch", "head", "position"))}); err != nil {
			t.Fatal(err)
		}
	}
	check := exec.Command("python3", "-c", `import numpy as np
for a in np.load("a.npy"), np.load("a.npz")["z"]:
    assert a.dtype == np.float32 and a.tolist() == [[[1, 3], [2, 4]], [[5, 0], [6, 0]]], a`)
	check.Dir, check.Stderr = dir, os.Stderr
	if check.Run() != nil {
		t.Error("NumPy read something else")
	}
}
