package agents

import (
	"math"
	"slices"
	"sync"

	"loupe/envs"
	"loupe/nn"
	"loupe/nn/graph"
)

// Input shows states to a policy: their frames or observations, and its memory of those that are a [Moment]. It refuses what Check does.
func Input[S envs.State](policy *nn.Model, states []S) (nn.Input, error) {
	if err := checkStates(policy, states); err != nil {
		return nn.Input{}, err
	}
	if policy.Transformer() != nil {
		return photos(policy, states)
	} else if AreFrames(policy, states) {
		return Frames(len(states), func(i int) S { return states[i] }), nil
	}
	inputs, err := observed(policy, states)
	if err != nil || !Remembers(policy) {
		return nn.Named(inputs), err
	}
	memories, err := recall(policy, states)
	if err == nil {
		err = addMemories(inputs, policy, memories)
	}
	return nn.Named(inputs), err
}

// AreFrames reports whether [Frames] is all that a policy needs of some states.
func AreFrames[S envs.State](policy *nn.Model, states []S) bool {
	return !slices.ContainsFunc(states, func(s S) bool { return !envs.IsFrame(s) }) && takesShares(policy, states[0]) && !Remembers(policy)
}

// Frames is the pictures of n levels, with no check of their theme. level is
// called concurrently, each time that a picture is drawn.
func Frames[S envs.State](n int, level func(i int) S) nn.Input {
	return nn.Frames(n, func(i int, rgb []byte) { level(i).Render(rgb) }).
		WithScenes(func(i int, into *graph.Scene) { describe(level(i), into) })
}

var drawLists = sync.Pool{New: func() any { return new(envs.DrawList) }}

// describe gives a level's frame as a draw list, for a device that draws its own.
func describe(level envs.State, into *graph.Scene) {
	list := drawLists.Get().(*envs.DrawList)
	defer drawLists.Put(list)
	level.Draw(list)
	if s := list.Stencil; s != nil {
		for y, row := range list.Floor {
			into.Open[y] = row | 1<<envs.NoSquare
		}
		into.Open[envs.NoSquare] = math.MaxUint32
		into.Layers = append(into.Layers, graph.Layer{Pixels: s.Floors[1+list.Background][:]})
		for i := range s.Walls {
			for j := range s.Walls[i] {
				into.Layers = append(into.Layers, graph.Layer{Pixels: s.Walls[i][j][:], Columns: s.Columns[i][:], Rows: s.Rows[j][:]})
			}
		}
	}
	for _, b := range list.Blits {
		into.Blits = append(into.Blits, graph.Blit{Texels: b.Picture.Texels, Width: b.Picture.Width,
			X0: b.X0, Y0: b.Y0, X1: b.X1, Y1: b.Y1, U: b.U, UX: b.UX, UY: b.UY, V: b.V, VX: b.VX, VY: b.VY})
	}
}
