package envs

import "sync"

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
	t := &Theme{name: "loupe", wall: flat(colour{140, 140, 140})}
	for n, tint := range floorTints {
		t.backgrounds[n] = flat(tint)
	}
	t.objects = [objectCount]*Picture{
		Cheese:     sprite(cheeseFigure, colour{255, 232, 0}, colour{240, 208, 0}),
		Gem:        sprite(gemFigure, colour{255, 16, 24}, colour{228, 0, 8}),
		Star:       sprite(starFigure, colour{255, 56, 255}, colour{224, 24, 236}),
		YellowGem:  sprite(gemFigure, colour{255, 150, 0}, colour{236, 128, 0}),
		YellowLine: sprite(lineFigure, colour{255, 255, 150}, colour{214, 214, 96}),
		RedLine:    sprite(lineFigure, colour{255, 120, 120}, colour{200, 72, 72}),
		Mouse:      sprite(mouseFigure, colour{56, 255, 255}, colour{0, 216, 255}),
	}
	t.heist = sync.OnceValues(func() (*heistSprites, error) { return ownHeistSprites(t), nil })
	return t.finish()
})

type colour [3]uint8

func (c colour) texel() texel { return premultiply(c[0], c[1], c[2], 255) }

var floorTints = [Backgrounds]colour{
	{16, 16, 16}, {24, 14, 14}, {14, 24, 14},
	{14, 14, 26}, {22, 22, 12}, {12, 22, 22},
	{22, 12, 22}, {8, 8, 8}, {24, 24, 24},
}

func flat(c colour) *Picture { return &Picture{1, 1, []texel{c.texel()}} }

const figureSide = 8

// figure is a shape, with # for its light part.
type figure [figureSide]string

func sprite(f figure, light, shade colour) *Picture {
	p := &Picture{Width: figureSide, Height: figureSide}
	for _, row := range f {
		for _, mark := range row {
			c := shade
			if mark == '#' {
				c = light
			}
			p.Texels = append(p.Texels, c.texel())
		}
	}
	return p
}

var (
	cheeseFigure = figure{
		"......##",
		"....####",
		"..####.#",
		"########",
		"#.######",
		"####..##",
		"####..##",
		"########",
	}
	gemFigure = figure{
		"..####..",
		".######.",
		"########",
		"########",
		".######.",
		".######.",
		"..####..",
		"...##...",
	}
	starFigure = figure{
		"...##...",
		"...##...",
		"########",
		".######.",
		"..####..",
		".######.",
		".##..##.",
		"##....##",
	}
	lineFigure = figure{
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
	mouseFigure = figure{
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
