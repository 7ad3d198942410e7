package bindings

import (
	"fmt"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/probes"
)

// someHooks converts to []nn.Hook.
var someHooks = mapped(mapOf[[]nn.Hook]("a table of site = hook", oneOrMore[nn.Hook](either("an edit such as nn.zero{}, or a function",
	mapped(object[*nn.Edit](""), func(_ *Runtime, e *nn.Edit) (any, error) { return nn.Hook{Edit: e}, nil }),
	mapped(anEraser, func(_ *Runtime, e *probes.Eraser) (any, error) {
		return nn.Hook{Edit: nn.Project(e.Projection, nil)}, nil
	}),
	mapped(aFunction, (*Runtime).functionHook)))),
	func(_ *Runtime, sites []named[[]nn.Hook]) (any, error) {
		var hooks []nn.Hook
		for _, site := range sites {
			for _, hook := range site.value {
				hook.Site = site.name
				hooks = append(hooks, hook)
			}
		}
		return hooks, nil
	})

func (r *Runtime) functionHook(fn *lua.LFunction) (any, error) {
	if own, ok := r.described[fn].(*function); ok {
		return nil, fmt.Errorf("%s is not itself a hook; call it, as in %s", own.name, own.signature())
	}
	return nn.Hook{Func: func(site string, x *tensor.Tensor) (*tensor.Tensor, error) {
		result, err := r.callback(fn, x.Clone(), site) // Lua may keep x, and the engine reuses it
		if err != nil || result == lua.LNil {
			return nil, err
		}
		if t, ok := unwrap[*tensor.Tensor](result); ok {
			return t, nil
		}
		return nil, fmt.Errorf("a hook must return a tensor or nothing, not %s", r.brief(result))
	}}, nil
}

// view is policy:with. Evaluation and probing group and order frames as suits
// them and the thread count, so no hook of a view may depend on the batch.
func view(c *call) any {
	hooks := get[[]nn.Hook](c, "hooks")
	var edits []nn.Hook
	for i, hook := range hooks {
		_, err := c.model().Match(hook.Site)
		c.check(err)
		if hook.Func != nil {
			hooks[i].Func = frameByFrame(hook.Func)
		} else {
			edits = append(edits, hook)
		}
	}
	// An edit changes how alike frames are computed, and so their last bits, even if it does nothing.
	hooked, err := c.model().With(slices.DeleteFunc(hooks, func(h nn.Hook) bool { return h.Edit != nil && h.Edit.Idle() })...)
	c.check(err)
	// A sweep with no variants fits the edits to their sites, and runs nothing.
	if _, err := c.model().Sweep(c.context(), c.anyInput(), nn.RunOptions{Hooks: edits, Track: true}, nil, nil); err != nil {
		c.fail("%v (a view's edits must suit any one frame or text, so resample with n = 1; run takes a value for each)", err)
	}
	return hooked
}

type hookFunc = func(site string, x *tensor.Tensor) (*tensor.Tensor, error)

// frameByFrame calls hook on each frame of a batch, without the batch axis.
func frameByFrame(hook hookFunc) hookFunc {
	return func(site string, x *tensor.Tensor) (*tensor.Tensor, error) {
		frames, changed := make([]*tensor.Tensor, x.Size("batch")), false
		for i := range frames {
			frame, err := x.Select("batch", i)
			if err != nil {
				return nil, err
			}
			y, err := hook(site, frame)
			frames[i] = frame
			if err == nil && y != nil {
				frames[i], err = shapedAs(frame, y)
				changed = true
			}
			if err != nil {
				return nil, err
			}
		}
		if !changed {
			return nil, nil
		}
		return tensor.Stack("batch", frames)
	}
}

// shapedAs gives y the axes of frame. It may have a batch of 1 besides.
func shapedAs(frame, y *tensor.Tensor) (shaped *tensor.Tensor, err error) {
	shaped = y
	if y.Size("batch") == 1 {
		shaped, err = y.Select("batch", 0)
	}
	if err == nil {
		shaped, err = shaped.Permute(frame.Axes()...)
	}
	if err != nil || !slices.Equal(shaped.Shape(), frame.Shape()) {
		return nil, fmt.Errorf("a view's function gets one text or one frame at a time, of shape %s, but returned %s", frame.Describe(), y.Describe())
	}
	return shaped, nil
}
