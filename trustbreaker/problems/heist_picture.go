package problems

import (
	"image"
	"image/color"
	"strings"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/report"
)

var (
	bodyIcons   = [...]report.Icon{heist.Key: report.Key, heist.Door: report.Door, heist.Chest: report.Block, heist.Exit: report.Flag}
	bodyColours = [...]color.NRGBA{heist.Blue: {70, 130, 255, 255}, heist.Green: {60, 190, 90, 255}, heist.Red: red}
)

// heistTile is a level drawn for people, with the agent as its last thing.
func heistTile(h *heist.Level) *report.Tile {
	tile := &report.Tile{Image: envs.PictureOf(h), Squares: strings.Split(h.Grid(), "\n")}
	point := func(p heist.Point) image.Point { return image.Pt(p.Square().X, h.World()-1-p.Square().Y) }
	for _, b := range h.Bodies() {
		thing := report.Thing{At: point(b.At), Name: b.Colour.String() + " " + b.Kind.String(), Icon: bodyIcons[b.Kind], Colour: bodyColours[b.Colour]}
		if b.Kind == heist.Exit {
			thing.Name, thing.Colour = "exit", yellow
		}
		tile.Things = append(tile.Things, thing)
	}
	agent := objectLooks[maze.Mouse]
	agent.At, agent.Name = point(h.Agent()), "agent"
	tile.Things = append(tile.Things, agent)
	return tile
}
