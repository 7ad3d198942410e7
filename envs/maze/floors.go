package maze

import (
	"loupe/envs"
	"loupe/envs/internal/draw"
)

// FloorTheme is loupe's own theme with other flat floors, given as red, green and blue
// for each background. The bundled policies accept it, though they never saw such floors.
func FloorTheme(floors [envs.Backgrounds][3]uint8) *Theme {
	own := DefaultTheme()
	t := &Theme{name: own.name, objects: own.objects}
	return t.finish(own.Wall(), draw.FlatBackgrounds(floors))
}
