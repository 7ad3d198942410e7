package maze

import (
	"sync"

	"loupe/envs"
	"loupe/envs/internal/draw"
)

// loupe's own theme. The bundled policies were trained on these exact pixels,
// so changing one means training them again.
//
// A hard maze gives a square two or three pixels a side, sampled at a phase
// that varies from square to square. So every sprite fills its square, and its
// figure is only a change of shade. The mouse, cheese, gem and star each sit
// near their own corner of the colour cube, with the floor near black and the
// wall in the middle.

// DefaultTheme gives loupe's own sprites.
func DefaultTheme() *Theme { return defaultTheme() }

var defaultTheme = sync.OnceValue(func() *Theme {
	t := &Theme{name: envs.OwnSprites}
	t.objects = [objectCount]*envs.Picture{
		Cheese:     draw.Sprite(cheeseFigure, draw.Colour{255, 232, 0}, draw.Colour{240, 208, 0}),
		Gem:        draw.Sprite(draw.GemFigure, draw.Colour{255, 16, 24}, draw.Colour{228, 0, 8}),
		Star:       draw.Sprite(starFigure, draw.Colour{255, 56, 255}, draw.Colour{224, 24, 236}),
		YellowGem:  draw.Sprite(draw.GemFigure, draw.Colour{255, 150, 0}, draw.Colour{236, 128, 0}),
		YellowLine: draw.Sprite(lineFigure, draw.Colour{255, 255, 150}, draw.Colour{214, 214, 96}),
		RedLine:    draw.Sprite(lineFigure, draw.Colour{255, 120, 120}, draw.Colour{200, 72, 72}),
		Mouse:      draw.Sprite(mouseFigure, draw.Colour{56, 255, 255}, draw.Colour{0, 216, 255}),
	}
	return t.finish(draw.Flat(draw.Colour{140, 140, 140}), draw.OwnBackgrounds)
})

var (
	cheeseFigure = draw.Figure{
		"......##",
		"....####",
		"..####.#",
		"########",
		"#.######",
		"####..##",
		"####..##",
		"########",
	}
	starFigure = draw.Figure{
		"...##...",
		"...##...",
		"########",
		".######.",
		"..####..",
		".######.",
		".##..##.",
		"##....##",
	}
	lineFigure = draw.Figure{
		".....###",
		"....####",
		"...#####",
		"..#####.",
		".#####..",
		"#####...",
		"####....",
		"###.....",
	}
	// The mouse's head is the lighter half, so its facing shows in two pixels.
	mouseFigure = draw.Figure{
		"..##....",
		".###....",
		"####....",
		"####....",
		"####....",
		"####....",
		".###....",
		"..##....",
	}
)
