package interp

import (
	"context"
	"strings"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"
)

func FuzzPatternsAndFormats(f *testing.F) {
	f.Add("a (b) c", "%b()%f[%w](.-)%1[^a-%]]?$", "%1%-5.2s%q")
	f.Add("0x1p3", "(()%d*)+", "%5.3g%c%%")
	L := New(Options{Confined: true})
	fn, err := Load(L, `local s, pattern, format = ...
local said = {}
for _, call in ipairs{ { string.gsub, s, pattern, format }, { string.find, s, pattern }, { string.format, format, s, 1.5, 65 }, { tonumber, s } } do
  local ok, message = pcall(unpack(call))
  said[#said + 1] = not ok and message or nil
end
return table.concat(said)`, "fuzz")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, s, pattern, format string) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if said, err := Call(ctx, L, fn, lua.LString(s), lua.LString(pattern), lua.LString(format)); err == nil && strings.Contains(said[0].String(), "internal error") {
			t.Error(said[0])
		}
	})
}
