package envs

// OwnSprites names the sprites that come with loupe.
const OwnSprites = "loupe"

// State is one moment of any game. A policy understands only the family of
// games, the mode and the sprites that it was trained on.
type State interface {
	// Game names the family of games.
	Game() string
	// Mode names the size of the world, such as "easy" or "hard".
	Mode() string
	// Sprites names the pictures that the state is drawn with.
	Sprites() string
	// Render draws the state into the first [FrameBytes] of rgb.
	Render(rgb []byte)
	// Draw writes what Render does as a draw list.
	Draw(into *DrawList)
}
