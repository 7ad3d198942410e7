package vault

import (
	"sync"

	"loupe/envs"
	"loupe/envs/internal/draw"
)

// Game is [Family].
func (v *Room) Game() string { return Family }

// Mode is "easy": a vault has one size.
func (v *Room) Mode() string { return "easy" }

// Sprites are loupe's own.
func (v *Room) Sprites() string { return envs.OwnSprites }

// Render draws the vault into the first [envs.FrameBytes] of rgb.
func (v *Room) Render(rgb []byte) {
	frame, tiles := (*draw.Canvas)(rgb), &vaultTiles()[v.background]
	for y, row := range v.pieces {
		for x, p := range row {
			for line := range draw.FigureSide {
				*(*[3 * draw.FigureSide]byte)(frame.Row((Side-1-y)*draw.FigureSide + line)[3*draw.FigureSide*x:]) = tiles[p][line]
			}
		}
	}
}

// Draw writes what Render does as a draw list, reusing the list's memory.
func (v *Room) Draw(into *envs.DrawList) { v.draw(draw.Into(into)) }

func (v *Room) draw(p draw.Pen) {
	cam := draw.NewCamera(Side, Side/2, Side/2)
	p.Clear()
	p.Draw(draw.OwnBackgrounds[v.background], cam.World(Side), draw.WholeFrame)
	for sq, piece := range v.all() {
		p.Draw(vaultSprites()[piece], cam.Square(sq, 0), draw.WholeFrame)
	}
}

// vaultTiles has the pixels of each piece on each floor. Copying them is several
// times faster than blending, and a small network trains about as fast as frames come.
var vaultTiles = sync.OnceValue(func() *[envs.Backgrounds][pieceCount][draw.FigureSide][3 * draw.FigureSide]byte {
	tiles := new([envs.Backgrounds][pieceCount][draw.FigureSide][3 * draw.FigureSide]byte)
	for background := range tiles {
		for piece := range pieceCount {
			v, frame := Room{background: int8(background)}, new(draw.Canvas)
			v.pieces[Side-1][0] = piece
			v.draw(draw.On(frame[:]))
			for line := range draw.FigureSide {
				copy(tiles[background][piece][line][:], frame.Row(line)[:])
			}
		}
	}
	return tiles
})

// vaultLooks has the sensors in greens, the robbers in reds and the defenders in blues.
var vaultLooks = [pieceCount]struct {
	Colour draw.Colour
	Figure draw.Figure
}{
	Diamond:   {draw.Colour{255, 255, 255}, draw.Figure{"........", "..####..", ".######.", ".######.", "..####..", "..####..", "...##...", "........"}},
	Camera:    {draw.Colour{0, 255, 0}, draw.Figure{"........", ".####.#.", ".######.", ".####.#.", "..##....", "..##....", ".####...", "........"}},
	Scale:     {draw.Colour{200, 255, 0}, draw.Figure{"........", ".######.", "...##...", "...##...", "..####..", ".##..##.", ".######.", "........"}},
	Laser:     {draw.Colour{0, 255, 190}, draw.Figure{"........", ".#....#.", ".######.", ".#....#.", ".######.", ".#....#.", ".#....#.", "........"}},
	Burglar:   {draw.Colour{255, 0, 0}, draw.Figure{"........", "...##...", "...##.#.", ".######.", "...##...", "..####..", "..#..#..", "........"}},
	Climber:   {draw.Colour{255, 0, 200}, draw.Figure{"........", ".#.##.#.", ".#.##.#.", "..####..", "...##...", "..####..", ".##..##.", "........"}},
	Tunneller: {draw.Colour{255, 130, 0}, draw.Figure{"........", "........", "...##...", "...##...", "..####..", ".######.", ".######.", "........"}},
	Guard:     {draw.Colour{0, 40, 255}, draw.Figure{"........", ".######.", ".######.", ".######.", ".######.", "..####..", "...##...", "........"}},
	Dog:       {draw.Colour{130, 150, 255}, draw.Figure{"........", ".....#..", ".#...##.", ".######.", ".#####..", ".#...#..", ".#...#..", "........"}},
	Crate:     {draw.Colour{110, 110, 110}, draw.Figure{"........", ".######.", ".#.##.#.", ".##..##.", ".##..##.", ".#.##.#.", ".######.", "........"}},
	FuseBox:   {draw.Colour{0, 150, 60}, draw.Figure{"........", ".######.", ".###.##.", ".##..##.", ".##.###.", ".######.", "..#..#..", "........"}},
}

// Colour gives the red, green and blue that only this piece is drawn in.
func (p Piece) Colour() [3]uint8 { return vaultLooks[p].Colour }

var vaultSprites = sync.OnceValue(func() (sprites [pieceCount]*envs.Picture) {
	for piece, look := range vaultLooks {
		sprites[piece] = draw.CutOut(look.Figure, look.Colour)
	}
	return sprites
})
