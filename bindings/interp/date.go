package interp

import (
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
	lua "github.com/yuin/gopher-lua"
)

// osDate replaces gopher-lua's, which lacks most formats and the day of the year.
func osDate(L *lua.LState) int {
	format, at := L.OptString(1, "%c"), time.Now()
	if L.Get(2) != lua.LNil {
		at = time.Unix(int64(L.CheckNumber(2)), 0)
	}
	if rest, utc := strings.CutPrefix(format, "!"); utc {
		format, at = rest, at.UTC()
	}
	if format != "*t" {
		const longestField = 32
		checkLength(L, float64(len(format)+longestField*strings.Count(format, "%")))
		return results(L, lua.LString(strftime.Format(format, at)))
	}
	fields := L.NewTable()
	values := []int{at.Year(), int(at.Month()), at.Day(), at.Hour(), at.Minute(), at.Second(), int(at.Weekday()) + 1, at.YearDay()}
	for i, name := range strings.Fields("year month day hour min sec wday yday") {
		fields.RawSetString(name, lua.LNumber(values[i]))
	}
	fields.RawSetString("isdst", lua.LBool(at.IsDST()))
	return results(L, fields)
}
