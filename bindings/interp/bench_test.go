package interp

import (
	"fmt"
	"testing"

	lua "github.com/yuin/gopher-lua"
)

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

// BenchmarkOperators sets the operators that become Go calls beside gopher-lua's own.
func BenchmarkOperators(b *testing.B) {
	for name, expr := range map[string]string{"divide": "i / 7", "modulo": "i % 7", "length": "#t", "concat": "s .. s"} {
		loop := func(n int) string {
			return fmt.Sprintf(`local t, s, x = { 1, 2 }, "ab"; for i = 1, %d do x = %s end`, n, expr)
		}
		b.Run(name+"/mended", func(b *testing.B) {
			if err := run(b.Context(), b, New(Options{}), loop(b.N)); err != nil {
				b.Fatal(err)
			}
		})
		b.Run(name+"/plain", func(b *testing.B) {
			L := lua.NewState()
			L.SetContext(b.Context())
			if err := L.DoString(loop(b.N)); err != nil {
				b.Fatal(err)
			}
		})
	}
}
