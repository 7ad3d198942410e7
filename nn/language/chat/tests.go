package chat

import "github.com/ardanlabs/jinja"

// comparisons has the sign of each test that is one.
var comparisons = map[string]string{
	"eq": "==", "equalto": "==", "==": "==", "ne": "!=", "!=": "!=", "lt": "<", "lessthan": "<", "<": "<", "le": "<=", "<=": "<=",
	"gt": ">", "greaterthan": ">", ">": ">", "ge": ">=", ">=": ">=", "in": "in",
}

// test is Jinja's "v is name(arguments)".
func (r *renderer) test(name string, v value, args []value, named *jinja.Dict) bool {
	sign, binary := comparisons[name]
	binary = binary || name == "divisibleby" || name == "sameas"
	switch {
	case named.Len() > 0 || len(args) > 1 || binary != (len(args) == 1):
		refuse("the test %.40q with %d arguments", name, len(args)+named.Len())
	case sign != "":
		return r.holds(v, sign, args[0])
	case name == "divisibleby":
		return r.leaves(v, args[0], 0)
	case name == "sameas" && (args[0].IsNone() || args[0].IsBool()):
		return v.Equals(args[0])
	}
	return r.is(name, v)
}

func (r *renderer) leaves(v, divisor value, remainder int) bool {
	return r.equal(r.operate(v, "%", divisor), whole(remainder), 0)
}

func (r *renderer) is(name string, v value) bool {
	sized := v.IsString() || v.IsList() || v.IsDict() || v.IsUndefined()
	switch name {
	case "defined":
		return !v.IsUndefined()
	case "undefined":
		return v.IsUndefined()
	case "none":
		return v.IsNone()
	case "boolean":
		return v.IsBool()
	case "true", "false":
		return v.Equals(jinja.NewBool(name == "true"))
	case "integer":
		return v.IsInt()
	case "float":
		return v.IsFloat()
	case "number":
		return isNumber(v)
	case "string":
		return v.IsString()
	case "mapping":
		return v.IsDict()
	case "sequence":
		return sized && r.typeOf(v) != view
	case "iterable":
		return sized || isObject(v, "generator")
	case "callable":
		return v.IsUndefined() || isObject(v, "function")
	case "odd":
		return r.leaves(v, whole(2), 1)
	case "even":
		return r.leaves(v, whole(2), 0)
	case "lower":
		return isLower(r.str(v))
	case "upper":
		return isUpper(r.str(v))
	}
	refuse("the test %.40q", name)
	return false
}
