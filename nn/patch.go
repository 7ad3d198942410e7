package nn

import (
	"fmt"
	"sync"

	"loupe/nn/graph"
)

const frameSide, maxPatch = 64, 16

type frame [3 * frameSide * frameSide]byte

var spareFrames = sync.Pool{New: func() any { return new(frame) }}

// patchOf is the side of the patches that an input reads a frame in, or 0 if it does not read frames.
func patchOf(input *graph.Node) int {
	for side := 1; side <= maxPatch; side *= 2 {
		if patchedShape(side).Named().Equal(input.Dims) && input.Stored.Axes[0] == "y" {
			return side
		}
	}
	return 0
}

func patchedShape(side int) graph.Shape {
	return graph.Shape{C: 3 * side * side, H: frameSide / side, W: frameSide / side}
}

// drawn gives the frames as an input reads them: whole, or in patches.
func (in Input) drawn(input *graph.Node) (graph.Use, error) {
	side, shape := patchOf(input), input.Shape
	switch side {
	case 0:
		return graph.Use{}, fmt.Errorf("a frame has the shape %s, but the input %s has %s", patchedShape(1).Named(), input.Site, input.Dims)
	case 1:
		return graph.Use{Frames: in.frames, Scenes: in.scenes}, nil
	}
	return graph.Use{Frames: func(i int, patches []byte) {
		whole := spareFrames.Get().(*frame)
		defer spareFrames.Put(whole)
		in.frames(i, whole[:])
		for y := range frameSide {
			for x := range shape.W {
				copy(patches[(y/side*shape.W+x)*shape.C+y%side*3*side:][:3*side], whole[3*(y*frameSide+x*side):])
			}
		}
	}}, nil
}
