package bindings

import (
	"cmp"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/nn"
)

// settingOptions override what a policy's file records of its training.
var settingOptions = []param{
	{"theme", oneOf("loupe", "procgen", "any"), nil, `the sprites that it accepts, in place of those that the file names; "any" allows a mismatch on purpose`},
	{"game", oneOf(maze.Family, heist.Family, heist.ChestsFamily, "any"), nil, "the same for its family of games"},
	{"mode", oneOf("hard", "easy", "memory", "any"), nil, "the same for its mode"},
}

// overrideSetting applies settingOptions.
func (c *call) overrideSetting(m *nn.Model) {
	for name, field := range map[string]*string{"theme": &m.Theme, "game": &m.Game, "mode": &m.Mode} {
		if c.text(name) == "any" {
			*field = ""
		} else if c.given(name) {
			*field = c.text(name)
		}
	}
}

func sizesToLua(sizes envs.Sizes) any {
	if !sizes.Known() {
		return false
	}
	return sizes[:]
}

func init() {
	register(func() module {
		return module{name: "nn", classes: []class{{name: "policy", fields: []field{
			fieldOf("game", `the games that it was trained on: "maze", "heist", "chests", or "any" if that is not recorded`, func(m *nn.Model) any { return cmp.Or(m.Game, "any") }),
			fieldOf("sizes", "{ least, most }: the sizes of the levels that it was trained on, or false if that is not recorded", func(m *nn.Model) any { return sizesToLua(m.Sizes) }),
			fieldOf("mode", `the mode that it was trained in, or "any" if that is not recorded`, func(m *nn.Model) any { return cmp.Or(m.Mode, "any") }),
		}}}}
	})
}
