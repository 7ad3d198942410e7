package chat

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

// operate is Python's arithmetic, and Jinja's ~.
func (r *renderer) operate(a value, sign string, b value) value {
	kind := r.typeOf(a)
	joins := kind == list || kind == tuple
	switch {
	case sign == "~":
		return jinja.NewString(r.str(a) + r.str(b))
	case isNumber(a) && isNumber(b):
		return calculate(a, sign, b)
	case sign == "+" && a.IsString() && b.IsString():
		r.checkUnescaped(a, b)
		r.checkUnescaped(b, a)
		return r.likeSafe(a, r.likeSafe(b, jinja.NewString(a.AsString()+b.AsString())))
	case sign == "+" && joins && kind == r.typeOf(b):
		return r.sequence(kind, slices.Concat(r.items(a), r.items(b)))
	case sign == "*" && isWhole(a):
		return r.operate(b, sign, a)
	case sign == "*" && isWhole(b) && a.IsString():
		return jinja.NewString(repeat(a.AsString(), integer(b)))
	case sign == "*" && isWhole(b) && joins:
		checkLength(float64(r.length(a)) * float(b) * stepWork)
		return r.sequence(kind, slices.Repeat(r.items(a), max(0, integer(b))))
	case sign == "%" && a.IsString():
		r.checkUnescaped(a, b)
		return jinja.NewString(r.percent(a.AsString(), b))
	}
	fail("it takes %s %s %s", kind, sign, r.typeOf(b))
	return a
}

func repeat(s string, times int) string {
	checkLength(float64(len(s)) * float64(times))
	return strings.Repeat(s, max(0, times))
}

func calculate(a value, sign string, b value) value {
	x, y := float(a), float(b)
	if y == 0 && (sign == "/" || sign == "//" || sign == "%") {
		fail("it divides by zero")
	}
	result, exact := 0.0, isWhole(a) && isWhole(b)
	switch sign {
	case "+":
		result = x + y
	case "-":
		result = x - y
	case "*":
		result = x * y
	case "/":
		result, exact = x/y, false
	case "//":
		result = math.Round((x - modulo(x, y)) / y)
		result = math.Copysign(result, x/y)
	case "%":
		result = modulo(x, y)
	case "**":
		if !exact || x < 0 || y < 0 { // roundings differ, and Jinja misplaces a constant's sign
			refuse("a power of anything but whole numbers from 0")
		}
		result = math.Pow(x, y)
	}
	if !exact {
		return jinja.NewFloat(result)
	} else if max(math.Abs(x), math.Abs(y), math.Abs(result)) >= 1<<53 {
		refuse("arithmetic on whole numbers from 2 to the 53rd")
	}
	return jinja.NewInt(int64(result))
}

// modulo has the sign of y.
func modulo(x, y float64) float64 {
	rest := math.Mod(x, y)
	if rest != 0 && (rest < 0) != (y < 0) {
		rest += y
	}
	return math.Copysign(rest, y)
}

func signed(sign string, v value) value {
	if sign == "+" {
		return calculate(v, "*", whole(1))
	}
	return calculate(v, "*", whole(-1))
}

// chain takes values and signs by turns, as in a < b < c.
func (r *renderer) chain(parts []value) bool {
	for ; len(parts) > 1; parts = parts[2:] {
		if !r.holds(parts[0], parts[1].AsString(), parts[2]) {
			return false
		}
	}
	return true
}

func (r *renderer) holds(a value, sign string, b value) bool {
	switch sign {
	case "==", "!=":
		return r.equal(a, b, 0) == (sign == "==")
	case "in", "not in":
		return r.contains(b, a) == (sign == "in")
	}
	return strings.Contains(sign, []string{"<", "=", ">"}[r.order(a, b, 0)+1])
}

// descend counts a step into a value that lies at some depth.
func (r *renderer) descend(depth int) {
	r.spend(stepWork)
	if depth > deepest {
		fail("a value is nested over %d deep", deepest)
	}
}

func (r *renderer) equal(a, b value, depth int) bool {
	r.descend(depth)
	same := func(x, y value) bool { return r.equal(x, y, depth+1) }
	switch kind := r.typeOf(a); {
	case kind != r.typeOf(b):
		return false
	case kind == view || a.IsCallable():
		refuse("a comparison of values of the type %s", kind)
	case isNumber(a) || a.IsString():
		return r.order(a, b, depth) == 0
	case a.IsList():
		return slices.EqualFunc(a.AsList().Items, b.AsList().Items, same)
	case a.IsDict():
		return maps.EqualFunc(a.AsDict().Data, b.AsDict().Data, same)
	}
	return true
}

func (r *renderer) order(a, b value, depth int) int {
	r.descend(depth)
	switch kind := r.typeOf(a); {
	case a.IsInt() && b.IsInt():
		return cmp.Compare(a.AsInt(), b.AsInt())
	case isNumber(a) && isNumber(b):
		return cmp.Compare(float(a), float(b))
	case a.IsString() && b.IsString():
		r.spend(min(len(a.AsString()), len(b.AsString())))
		return strings.Compare(a.AsString(), b.AsString())
	case kind == r.typeOf(b) && (kind == list || kind == tuple):
		return slices.CompareFunc(a.AsList().Items, b.AsList().Items, func(x, y value) int { return r.orderUnlessEqual(x, y, depth+1) })
	}
	fail("it orders values of the types %s and %s", r.typeOf(a), r.typeOf(b))
	return 0
}

// orderUnlessEqual is how Python compares the items of lists, which need no order if they are equal.
func (r *renderer) orderUnlessEqual(a, b value, depth int) int {
	if r.equal(a, b, depth) {
		return 0
	}
	return r.order(a, b, depth)
}

func (r *renderer) contains(container, item value) bool {
	switch {
	case container.IsString():
		r.spend(len(container.AsString()))
		return strings.Contains(container.AsString(), text(item))
	case container.IsDict() && (item.IsDict() || r.typeOf(item) == list):
		fail("it uses a %s as a key", r.typeOf(item))
	case container.IsDict():
		return item.IsString() && container.AsDict().Has(item.AsString())
	}
	return slices.ContainsFunc(r.items(container), func(v value) bool { return r.equal(v, item, 0) })
}
