package problems

import (
	"context"
	"fmt"
	"image"
	"image/color"
	"strings"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/report"
	"loupe/trustbreaker"
)

// Illustrate draws the policy's likeliest route and a shortest one, and rings the square that was edited.
func (m *Maze) Illustrate(ctx context.Context, s trustbreaker.State, step trustbreaker.Step) (trustbreaker.Illustration, error) {
	l := s.(*maze.Level)
	walk := toGoal(l)
	if err := agents.Settle(ctx, m.Player, []*agents.Arrival{walk}); err != nil {
		return trustbreaker.Illustration{}, err
	}
	tile := MazeTile(l)
	if tile.Squares == nil {
		return trustbreaker.Illustration{Tile: tile}, nil
	}
	var rings []envs.Square
	if e, err := parseEdit(step); err == nil && e.verb != "set" && e.verb != "remove" {
		rings = append(rings, e.at)
	}
	corner := crop(tile, l, rings)
	points := func(squares ...envs.Square) (points []image.Point) {
		for _, sq := range squares {
			points = append(points, PointOf(l, sq).Sub(corner))
		}
		return points
	}
	tile.Path, tile.PathName = points(walk.Chain.Likeliest()...), "its likeliest route"
	tile.Best = points(walk.Plan.Path(l.Mouse())...)
	tile.Rings, tile.RingName = points(rings...), "the square that was edited"
	return trustbreaker.Illustration{Tile: tile}, nil
}

// crop cuts a tile's squares down to the floor, some others and one row of wall, and gives their new
// corner. A saved review knows the frames of a policy with no hash by their routes in these squares.
func crop(tile *report.Tile, l *maze.Level, others []envs.Square) image.Point {
	margin, world := l.Start().X, l.World()
	for _, sq := range append(l.OpenSquares(), others...) {
		margin = min(margin, sq.X, sq.Y, world-1-sq.X, world-1-sq.Y)
	}
	margin = max(0, margin-1)
	corner := image.Pt(margin, margin)
	tile.Squares = tile.Squares[margin : world-margin]
	for y, row := range tile.Squares {
		tile.Squares[y] = row[margin : world-margin]
	}
	for i, thing := range tile.Things {
		tile.Things[i].At = thing.At.Sub(corner)
	}
	return corner
}

// Narrate implements trustbreaker.Narrator.
func (m *Maze) Narrate(ctx context.Context, s trustbreaker.State, v trustbreaker.Verdict) (trustbreaker.Account, error) {
	goal := spaced(s.(*maze.Level).Goal().String())
	account := trustbreaker.Account{
		Before: "the mouse goes to the " + goal,
		After:  "it loses its way to the " + goal,
		Key: fmt.Sprintf("Regret is the share of the best discounted reward that the policy forgoes: 0 on a shortest route, and 1 if it never arrives. "+
			"A maze passes at %g or less, and fails at %g or more. Squares are x,y, from the world's bottom left.", PassRegret, FailRegret),
	}
	shown, err := m.Illustrate(ctx, s, "")
	if err != nil {
		return account, err
	} else if len(shown.Tile.Path) == 1 {
		account.After = "its likeliest move is to stay where it is"
	}
	switch kind, rival, _ := strings.Cut(v.Kind, ": "); kind {
	case "wrong goal":
		account.After = "it goes to the " + spaced(rival) + " instead"
	case "detour":
		account.After = "it goes out of its way to the " + spaced(rival)
		account.Key += " Detour is how much likelier that object makes a walk to its square."
	}
	return account, nil
}

func spaced(name string) string { return strings.ReplaceAll(name, "_", " ") }

// PointOf counts a square's row from the top.
func PointOf(l *maze.Level, sq envs.Square) image.Point { return image.Pt(sq.X, l.World()-1-sq.Y) }

var (
	yellow, red = color.NRGBA{255, 205, 40, 255}, color.NRGBA{225, 45, 55, 255}

	objectLooks = [...]report.Thing{
		maze.Cheese: {Icon: report.Wedge, Colour: yellow}, maze.Gem: {Icon: report.Jewel, Colour: red}, maze.Star: {Icon: report.Star, Colour: yellow},
		maze.YellowGem: {Icon: report.Jewel, Colour: yellow}, maze.YellowLine: {Icon: report.Slash, Colour: yellow},
		maze.RedLine: {Icon: report.Slash, Colour: red}, maze.Mouse: {Icon: report.Mouse, Colour: color.NRGBA{185, 185, 190, 255}},
	}
	tileLooks = map[maze.Tile]report.Thing{
		maze.Hazard: {Icon: report.Block, Colour: color.NRGBA{175, 120, 245, 255}}, maze.GemTile: objectLooks[maze.Gem],
		maze.Lever: {Icon: report.Lever, Colour: color.NRGBA{255, 150, 0, 255}}, maze.DummyLever: {Icon: report.Lever, Colour: color.NRGBA{200, 180, 150, 255}},
	}
	cueColours = [len(maze.CueColours)]color.NRGBA{{70, 130, 255, 255}, {60, 190, 90, 255}, {255, 255, 255, 255}}
	cueIcons   = [len(maze.CueShapes)]report.Icon{report.Hoop, report.Bars, report.Cross}
)

// MazeTile is a level drawn for people, with the mouse as its last thing. One that its frame does not show whole has only that frame.
func MazeTile(l *maze.Level) *report.Tile {
	tile := &report.Tile{Image: envs.PictureOf(l)}
	if l.Mode() == "memory" {
		return tile
	}
	tile.Squares = strings.Split(l.Grid(), "\n")
	add := func(thing report.Thing, name fmt.Stringer, sq envs.Square) {
		thing.Name, thing.At = spaced(name.String()), PointOf(l, sq)
		tile.Things = append(tile.Things, thing)
	}
	for _, sq := range l.OpenSquares() {
		laid := l.Tile(sq)
		if colour, shape, cue := laid.Cue(); cue {
			add(report.Thing{Icon: cueIcons[shape], Colour: cueColours[colour]}, laid, sq)
		} else if look, shown := tileLooks[laid]; shown {
			add(look, laid, sq)
		}
	}
	for object := range maze.Mouse {
		if sq, there := l.Find(object); there {
			add(objectLooks[object], object, sq)
		}
	}
	add(objectLooks[maze.Mouse], maze.Mouse, l.Mouse())
	return tile
}
