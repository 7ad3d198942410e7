package interp

import "testing"

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		New(Options{})
	}
}

func BenchmarkCall(b *testing.B) {
	L := New(Options{})
	fn, err := Load(L, "return 1", "bench")
	for err == nil && b.Loop() {
		_, err = Call(b.Context(), L, fn)
	}
	if err != nil {
		b.Fatal(err)
	}
}
