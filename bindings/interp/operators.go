package interp

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// operators stand in for instructions that gopher-lua gets wrong. Rewritten
// code calls a string constant, which link replaces with the function, so
// they are independent of globals and environments. They hold no state.
var operators = map[string]*lua.LFunction{
	opConcat:   {IsG: true, GFunction: concat},
	opModulo:   {IsG: true, GFunction: arithmetic("__mod", modulo)},
	opLength:   {IsG: true, GFunction: lengthOperator},
	opForBound: {IsG: true, GFunction: forBound},
	opSetList:  {IsG: true, GFunction: setList},
}

const (
	opConcat   = "\x00\xffoperator concat"
	opModulo   = "\x00\xffoperator modulo"
	opLength   = "\x00\xffoperator length"
	opForBound = "\x00\xffoperator for"
	opSetList  = "\x00\xffoperator list"
)

func link(p *lua.FunctionProto) {
	for i, constant := range p.Constants {
		if name, ok := constant.(lua.LString); ok && operators[string(name)] != nil {
			p.Constants[i] = operators[string(name)]
		}
	}
	for _, inner := range p.FunctionPrototypes {
		link(inner)
	}
}

// isOperator relies on every other function having an environment.
func isOperator(fn *lua.LFunction) bool { return fn != nil && fn.Env == nil }

// concat joins its arguments from the right, printing numbers as Lua 5.1 does.
func concat(L *lua.LState) int {
	var buffer [8]string
	for top := L.GetTop(); top > 1; top = L.GetTop() {
		parts, size := buffer[:0], 0 // the run of strings and numbers at the end, last first
		for len(parts) < top {
			s, ok := asString(L.Get(top - len(parts)))
			if !ok {
				break
			}
			parts, size = append(parts, s), size+len(s)
		}
		if len(parts) < 2 {
			a, b := L.Get(top-1), L.Get(top)
			culprit := a
			if lua.LVCanConvToString(a) {
				culprit = b
			}
			L.Replace(top-1, apply(L, binaryMethod(L, "__concat", a, b, "concatenate", culprit), a, b))
			L.Pop(1)
			continue
		}
		checkLength(L, float64(size))
		var joined strings.Builder
		joined.Grow(size)
		for i := len(parts) - 1; i >= 0; i-- {
			joined.WriteString(parts[i])
		}
		L.SetTop(top - len(parts))
		L.Push(lua.LString(joined.String()))
	}
	return 1
}

// binaryMethod finds the metamethod of a or else b, or blames the culprit.
// Those of strings only stand for coercion, which has failed by now.
func binaryMethod(L *lua.LState, event string, a, b lua.LValue, verb string, culprit lua.LValue) lua.LValue {
	for _, v := range []lua.LValue{a, b} {
		method := L.GetMetaField(v, event)
		if fn, _ := method.(*lua.LFunction); method != lua.LNil && !isOperator(fn) {
			return method
		}
	}
	L.RaiseError("attempt to %s a %s value", verb, culprit.Type())
	return nil
}

func arithmetic(event string, op func(x, y float64) float64) lua.LGFunction {
	return func(L *lua.LState) int {
		a, b := L.Get(1), L.Get(L.GetTop()) // the same value, for a unary operator
		culprit := a
		if x, ok := asNumber(a); ok {
			if y, ok := asNumber(b); ok {
				return results(L, lua.LNumber(op(x, y)))
			}
			culprit = b
		}
		return results(L, apply(L, binaryMethod(L, event, a, b, "perform arithmetic on", culprit), a, b))
	}
}

// The conversion forbids a fused multiply-add, which would round differently.
func modulo(x, y float64) float64 { return x - float64(math.Floor(x/y)*y) }

// coerceStrings takes over arithmetic on strings, which gopher-lua reads with
// Go's syntax ("010" is 8) unless they have metamethods.
func coerceStrings(metatable *lua.LTable) {
	for event, op := range map[string]func(x, y float64) float64{
		"__add": func(x, y float64) float64 { return x + y },
		"__sub": func(x, y float64) float64 { return x - y },
		"__mul": func(x, y float64) float64 { return x * y },
		"__div": func(x, y float64) float64 { return x / y },
		"__unm": func(x, _ float64) float64 { return -x },
		"__pow": math.Pow,
	} {
		metatable.RawSetString(event, &lua.LFunction{IsG: true, GFunction: arithmetic(event, op)})
	}
}

// length is #t. Len scans back over every slot that was ever cleared, so
// dropping one each time keeps the emptying of a stack linear.
func length(t *lua.LTable) int {
	n := t.Len()
	t.Remove(n + 1)
	return n
}

func lengthOperator(L *lua.LState) int {
	switch v := L.Get(1).(type) {
	case lua.LString:
		return results(L, lua.LNumber(len(v)))
	case *lua.LTable:
		return results(L, lua.LNumber(length(v)))
	default:
		return results(L, apply(L, binaryMethod(L, "__len", v, lua.LNil, "get length of", v), v))
	}
}

// forBound coerces a bound of a numeric loop. The loop rejects other values.
func forBound(L *lua.LState) int {
	if s, ok := L.Get(1).(lua.LString); ok {
		if x, ok := parseNumber(string(s)); ok {
			L.Push(lua.LNumber(x))
		}
	}
	return 1
}

// setList(t, n, ...) stores its further arguments after t[n], and returns t.
func setList(L *lua.LState) int {
	t, n := L.CheckTable(1), checkInt(L, 2)
	for i, v := range arguments(L, 3) {
		t.RawSetInt(n+1+i, v)
	}
	return results(L, t)
}
