package bindings

import (
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/envs"
)

// mostStateValues bounds a state that is copied.
const mostStateValues = 1_000_000

// tablesInReach finds the tables that a world's functions hold before any episode, such as a list of
// directions. A state may point to one and compare it by identity, so a copy must point to it too.
func (w *luaWorld) tablesInReach() map[*lua.LTable]bool {
	tables, seen := map[*lua.LTable]bool{}, map[lua.LValue]bool{}
	queue := append([]lua.LValue{w.reset, w.step, w.draw}, w.actions...)
	for _, goal := range w.goals {
		queue = append(queue, goal.value.reached, goal.value.move, goal.value.present)
	}
	for _, edit := range w.edits {
		queue = append(queue, edit.value)
	}
	for ; len(queue) > 0; queue = queue[1:] {
		if seen[queue[0]] {
			continue
		}
		switch v := queue[0].(type) {
		case *lua.LTable:
			seen[v], tables[v] = true, true
			for key, value := range pairs(v) {
				queue = append(queue, key, value)
			}
		case *lua.LFunction:
			seen[v] = true
			if v != nil && !v.IsG {
				queue = append(queue, interp.Reads(v)...)
			}
		}
	}
	return tables
}

// copyState copies a state's own tables and levels. The world's constants, functions and metatables are shared.
func (w *luaWorld) copyState(state lua.LValue) (lua.LValue, error) {
	c := stateCopier{luaWorld: w}
	twin := c.twinOf(state, true)
	for i, values := 0, 0; i < len(c.order); i++ {
		from := c.order[i]
		to := c.twins[from].(*lua.LTable)
		for key, value := range pairs(from) {
			to.RawSet(c.twinOf(key, false), c.twinOf(value, false))
			values++
			if values > mostStateValues {
				return nil, fmt.Errorf("a state of %s holds over %d values, too many to copy", w.name, mostStateValues)
			}
		}
	}
	return twin, nil
}

type stateCopier struct {
	*luaWorld
	twins map[lua.LValue]lua.LValue
	order []*lua.LTable // those whose twins are to be filled
}

func (c *stateCopier) twinOf(v lua.LValue, root bool) lua.LValue {
	table, isTable := v.(*lua.LTable)
	level, isLevel := unwrap[envs.State](v)
	if !isLevel && (!isTable || c.constants[table] && !root) {
		return v
	}
	if twin, made := c.twins[v]; made {
		return twin
	}
	if c.twins == nil {
		c.twins = map[lua.LValue]lua.LValue{}
	}
	if isLevel {
		c.twins[v] = c.toLua(stateToLua(level))
		return c.twins[v]
	}
	twin := c.state.CreateTable(table.Len(), 0)
	twin.Metatable = table.Metatable
	c.twins[v], c.order = twin, append(c.order, table)
	return twin
}
