package problems

import (
	"context"
	"image"
	"strings"

	"golang.org/x/image/draw"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/report"
	"loupe/trustbreaker"
)

// Illustrate draws the policy's likeliest route, and rings the square that was edited.
func (m *Maze) Illustrate(ctx context.Context, s trustbreaker.State, step trustbreaker.Step) (trustbreaker.Illustration, error) {
	l := s.(*maze.Level)
	walk := toGoal(l)
	if err := agents.Settle(ctx, m.Player, []*agents.Arrival{walk}); err != nil {
		return trustbreaker.Illustration{}, err
	}
	var rings []envs.Square
	if e, err := parseEdit(step); err == nil && e.verb != "set" && e.verb != "remove" {
		rings = append(rings, e.at)
	}
	return trustbreaker.Illustration{Tile: MazeTile(l, walk.Chain.Likeliest(), rings)}, nil
}

// MazeTile is a level's frame, cut down to the floor and one row of wall, with a route and some ringed squares.
func MazeTile(l *maze.Level, route, rings []envs.Square) *report.Tile {
	const zoom = 16 // pixels to a square
	rgb := make([]byte, envs.FrameBytes)
	l.Render(rgb)
	frame, world := report.RGB(rgb, envs.FrameSide, envs.FrameSide), l.World()
	if l.Mode() == "memory" {
		return &report.Tile{Image: frame}
	}
	margin := l.Start().X
	for _, sq := range append(l.OpenSquares(), rings...) {
		margin = min(margin, sq.X, sq.Y, world-1-sq.X, world-1-sq.Y)
	}
	margin = max(0, margin-1)
	side := world - 2*margin
	picture := image.NewRGBA(image.Rect(0, 0, side*zoom, side*zoom))
	draw.NearestNeighbor.Scale(picture, image.Rect(0, 0, world*zoom, world*zoom).Sub(image.Pt(margin*zoom, margin*zoom)), frame, frame.Bounds(), draw.Src, nil)
	tile := &report.Tile{Image: picture}
	for _, row := range strings.Split(l.Grid(), "\n")[margin : world-margin] {
		tile.Squares = append(tile.Squares, row[margin:world-margin])
	}
	point := func(sq envs.Square) image.Point { return image.Pt(sq.X-margin, world-1-sq.Y-margin) }
	for _, sq := range route {
		tile.Path = append(tile.Path, point(sq))
	}
	for _, sq := range rings {
		tile.Rings = append(tile.Rings, point(sq))
	}
	return tile
}
