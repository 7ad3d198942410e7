package bindings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn/language/chat"
)

func chatMethod() function {
	data := func(name, key string) kind {
		return either(name+", or the same as JSON text",
			mapped(aString, func(_ *Runtime, text string) (any, error) { return chat.JSON(text), nil }),
			mapped(aTable, func(_ *Runtime, t *lua.LTable) (any, error) { return new(chatData).convert(key, t, 0) }))
	}
	return function{
		name: "lm:chat",
		args: []param{{"messages", data("a list of { role, content }", "messages"), required, "in order; one may also have tool_calls, or any other field that the template reads"}},
		options: []param{
			{"prompt", aFlag, nil, "ends with the opening of the assistant's turn; by default true, unless it is to continue"},
			{"continue", aFlag, false, "leaves the last message open, so that the model goes on with a prefilled reply"},
			{"tools", data("a list of JSON schemas", "tools"), nil, "as transformers takes them"},
			{"variables", mapped(aTable, chatVariables), nil, "further ones for the template, by name"},
			{"date", mapped(aString, func(_ *Runtime, text string) (any, error) { return time.Parse(time.DateOnly, text) }), nil,
				`such as "2025-03-09", for a template that writes the date; by default today`},
		},
		doc:     "Writes a conversation with the model's chat template, exactly as transformers does.",
		returns: "a string",
		example: aSmallModel + `print(lm:chat{ { role = "user", content = "Hello" } })`,
		run: func(c *call) any {
			return c.result(c.lm().Tokenizer.Write(chat.Conversation{Messages: get[any](c, "messages"), Tools: get[any](c, "tools"),
				Prompt: c.flag("prompt") || !c.given("prompt") && !c.flag("continue"), Continue: c.flag("continue"),
				Variables: get[chat.Object](c, "variables"), Now: get[time.Time](c, "date")}))
		},
	}
}

func chatVariables(_ *Runtime, t *lua.LTable) (any, error) {
	variables, err := new(chatData).convert("", t, 0)
	if _, named := variables.(chat.Object); err == nil && !named {
		err = errors.New("each variable needs a name")
	}
	return variables, err
}

// chatData counts the values that it converts, since tables may hold themselves.
type chatData struct{ values int }

const mostChatValues, deepestChatValue = 1 << 22, 64

// listKeys are those under which an empty table is a list. Under any other it is an object.
var listKeys = []string{"messages", "tools", "documents", "tool_calls", "content", "required", "enum"}

func (d *chatData) convert(key string, v lua.LValue, depth int) (any, error) {
	d.values++
	if d.values > mostChatValues || depth > deepestChatValue {
		return nil, fmt.Errorf("it has over %d values, or nests them over %d deep", mostChatValues, deepestChatValue)
	}
	switch v := v.(type) {
	case lua.LString:
		return string(v), nil
	case lua.LBool:
		return bool(v), nil
	case lua.LNumber:
		if x := float64(v); x != math.Trunc(x) || math.Abs(x) > largestWhole {
			return x, nil
		}
		return int(v), nil
	case *lua.LTable:
		return d.table(key, v, depth)
	}
	return nil, fmt.Errorf("%.40q holds a %s, and a template takes only strings, numbers, true, false and tables", key, v.Type())
}

// table gives a list, or an object whose keys are in the order written.
func (d *chatData) table(key string, t *lua.LTable, depth int) (any, error) {
	list, object := []any{}, chat.Object{}
	for index, item := range pairs(t) {
		name, named := index.(lua.LString)
		converted, err := d.convert(string(name), item, depth+1)
		switch {
		case err != nil:
			return nil, err
		case named && len(list) == 0:
			object = append(object, chat.Field{Key: string(name), Value: converted})
		case index == lua.LNumber(len(list)+1) && len(object) == 0:
			list = append(list, converted)
		default:
			return nil, errors.New("a table must be a list with no gaps, or have only names as keys")
		}
	}
	if len(list) > 0 || len(object) == 0 && slices.Contains(listKeys, key) {
		return list, nil
	}
	return object, nil
}
