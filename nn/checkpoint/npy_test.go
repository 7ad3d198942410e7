package checkpoint

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// numpy.npz was saved by NumPy 2, compressed, from arange(6).reshape(2, 3).
func TestNumpyArraysOfEveryLayout(t *testing.T) {
	f, err := ReadNumpy("testdata/numpy.npz")
	if err != nil {
		t.Fatal(err)
	}
	want := Tensor{Shape: []int{2, 3}, Data: []float32{0, 1, 2, 3, 4, 5}}
	for _, name := range []string{"float32", "float16", "int64", "uint8", "fortran"} {
		if !reflect.DeepEqual(f.Tensors[name], want) {
			t.Errorf("%s is %v", name, f.Tensors[name])
		}
	}
	if got := f.Tensors["scalar"]; len(got.Shape) != 0 || got.Data[0] != 7 {
		t.Errorf("the scalar is %v", got)
	}
}

func numpyFile(header, body string) []byte {
	return []byte(numpyMagic + "\x01\x00" + string([]byte{byte(len(header)), 0}) + header + body)
}

func TestBadNumpyFilesAreRefused(t *testing.T) {
	for want, data := range map[string][]byte{
		"claims the shape": numpyFile("{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999999, 2), }", "12345678"),
		"real numbers":     numpyFile("{'descr': '|O', 'fortran_order': False, 'shape': (1,), }", "12345678"),
		"reach 16777216":   numpyFile("{'descr': '<i4', 'fortran_order': False, 'shape': (1,), }", "\x01\x00\x00\x01"),
		"its header is":    numpyFile("{'descr': '<f4'}", "1234"),
		"neither":          []byte("some text"),
	} {
		path := filepath.Join(t.TempDir(), "a.npy")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadNumpy(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, and should say %q", err, want)
		}
	}
}

func FuzzNumpy(f *testing.F) {
	archive, _ := os.ReadFile("testdata/numpy.npz")
	f.Add(archive)
	f.Add(numpyFile("{'descr': '<f4', 'fortran_order': True, 'shape': (1, 2), }", "12345678"))
	f.Fuzz(func(t *testing.T, data []byte) {
		value, _ := decodeNumpy(data)
		arrays, several := value.(Dict)
		if !several {
			arrays = Dict{"": value}
		}
		for name, item := range arrays {
			array, numeric := item.(Tensor)
			if !numeric {
				continue
			}
			if n, _ := count(array.Shape, len(array.Data)); n != len(array.Data) {
				t.Errorf("%s has shape %v and %d values", name, array.Shape, len(array.Data))
			}
		}
	})
}
