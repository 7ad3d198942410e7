package heist

import (
	"fmt"
	"sync"

	"loupe/envs"
	"loupe/envs/internal/draw"
	"loupe/envs/maze"
)

// sprites is a theme's pictures for the heist games.
type sprites struct {
	name    string
	scenery *draw.Scenery
	agent   *envs.Picture // facing right
	bodies  [kindCount][colourCount]*envs.Picture
}

func newSprites(t *maze.Theme, wall, agent, exit *envs.Picture, keys, doors [colourCount]*envs.Picture) *sprites {
	scenery := draw.NewScenery(wall, t.Floors(), worlds.Easy, worlds.Hard)
	return &sprites{t.Name(), scenery, agent, [kindCount][colourCount]*envs.Picture{Key: keys, Door: doors, Chest: doors, Exit: {exit}}}
}

// loadedSprites has, for each folder, a function that reads its sprites once.
var loadedSprites sync.Map

// spritesOf gives the sprites that go with a theme, which may be nil.
func spritesOf(t *maze.Theme) (*sprites, error) {
	if t == nil || t.Folder() == "" {
		return ownSprites(), nil
	}
	load, _ := loadedSprites.LoadOrStore(t.Folder(), sync.OnceValues(func() (*sprites, error) { return loadSprites(t) }))
	return load.(func() (*sprites, error))()
}

// ownSprites follows the maze's theme. The bundled heist policy was trained
// on these exact pixels. A key is bright, and its door a darker shade of it.
var ownSprites = sync.OnceValue(func() *sprites {
	t := maze.DefaultTheme()
	var keys, doors [colourCount]*envs.Picture
	for c, hue := range [colourCount]draw.Colour{{72, 104, 255}, {40, 255, 40}, {255, 40, 40}} {
		shade := func(sixteenths int) (s draw.Colour) {
			for i, v := range hue {
				s[i] = uint8(int(v) * sixteenths / 16)
			}
			return s
		}
		keys[c], doors[c] = draw.Sprite(keyFigure, hue, shade(14)), draw.Sprite(doorFigure, shade(10), shade(6))
	}
	return newSprites(t, t.Wall(), t.Mouse(), draw.Sprite(draw.GemFigure, draw.Colour{255, 232, 0}, draw.Colour{240, 208, 0}), keys, doors)
})

var (
	keyFigure = draw.Figure{
		"####....",
		"####....",
		"#..#####",
		"#..#####",
		"#..#####",
		"#..#.#.#",
		"####.#.#",
		"####....",
	}
	doorFigure = draw.Figure{
		"########",
		"###..###",
		"##....##",
		"##....##",
		"###..###",
		"###..###",
		"###..###",
		"########",
	}
)

func loadSprites(t *maze.Theme) (*sprites, error) {
	var failure error
	load := func(name string) *envs.Picture {
		p, err := draw.LoadPicture(t.Folder(), name+".png")
		if failure == nil && err != nil {
			failure = fmt.Errorf("the sprite folder lacks those of heist: %w; they are in the `procgen` Python package, under data/assets", err)
		}
		return p
	}
	const misc = "misc_assets/"
	wall, agent, exit := load("kenney/Ground/Dirt/dirtCenter"), load(misc+"spaceAstronauts_008"), load(misc+"gemYellow")
	keys := [...]*envs.Picture{load(misc + "keyBlue"), load(misc + "keyGreen"), load(misc + "keyRed")}
	doors := [...]*envs.Picture{load(misc + "lock_blue"), load(misc + "lock_green"), load(misc + "lock_red")}
	if failure != nil {
		return nil, failure
	}
	return newSprites(t, wall, agent, exit, keys, doors), nil
}
