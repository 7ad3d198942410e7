// Package worldtest holds what the tests of several worlds need.
package worldtest

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"loupe/envs"
	"loupe/envs/internal/draw"
)

// Reference gives a path in the folder of Procgen's sprites and of records of
// the real game, from a world's folder. Without it, the test is skipped.
func Reference(tb testing.TB, name string) string {
	tb.Helper()
	const folder = "../../../shared/procgen"
	if _, err := os.Stat(folder); err != nil {
		tb.Skip("needs Procgen's sprites and goldens in ../shared/procgen")
	}
	return filepath.Join(folder, name)
}

// Frame renders a state.
func Frame(s envs.State) []byte {
	rgb := make([]byte, envs.FrameBytes)
	s.Render(rgb)
	return rgb
}

// DrawsAsItRenders reports whether a state's draw list gives its frame.
func DrawsAsItRenders(s envs.State) bool {
	list := envs.DrawList{Blits: make([]envs.Blit, 3)} // as if reused
	s.Draw(&list)
	return bytes.Equal(execute(&list), Frame(s))
}

// execute follows the comments on DrawList, Stencil and Blit, a pixel at a time.
func execute(list *envs.DrawList) []byte {
	var c draw.Canvas
	for p := range int32(envs.FrameSide * envs.FrameSide) {
		x, y := p%envs.FrameSide, p/envs.FrameSide
		rgb := c[3*p:][:3]
		if s := list.Stencil; s != nil {
			copy(rgb, s.Floors[1+list.Background][3*p:])
			for layer := range 4 {
				i, j := layer/2, layer%2
				if column, row := s.Columns[i][x], s.Rows[j][y]; column != envs.NoSquare && row != envs.NoSquare && list.Floor[row]>>column&1 == 0 {
					copy(rgb, s.Walls[i][j][3*p:])
				}
			}
		}
		for _, b := range list.Blits {
			if x >= b.X0 && x < b.X1 && y >= b.Y0 && y < b.Y1 {
				column := min(max(int(b.U+(x-b.X0)*b.UX+(y-b.Y0)*b.UY)>>16, 0), b.Picture.Width-1)
				row := min(max(int(b.V+(x-b.X0)*b.VX+(y-b.Y0)*b.VY)>>16, 0), b.Picture.Height-1)
				for k, t := 0, b.Picture.Texels[row*b.Picture.Width+column]; k < 3; k++ {
					through := uint32(rgb[k]) * uint32(255-t[3])
					rgb[k] = t[k] + uint8((through+through>>8+128)>>8)
				}
			}
		}
	}
	return c[:]
}

// NearestKind names the thing whose colour is closest to a pixel, and gives
// the largest difference in any channel.
func NearestKind(rgb [3]byte) (kind string, distance int) {
	distance = 256
	for name, c := range map[string][3]int{
		"floor": {16, 16, 16}, "wall": {140, 140, 140}, "mouse": {0, 255, 255},
		"cheese": {255, 255, 0}, "gem": {255, 0, 0}, "star": {255, 0, 255},
	} {
		d := 0
		for i := range c {
			d = max(d, c[i]-int(rgb[i]), int(rgb[i])-c[i])
		}
		if d < distance {
			kind, distance = name, d
		}
	}
	return kind, distance
}
