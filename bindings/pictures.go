package bindings

import (
	"fmt"
	"image"
	"image/color"
	"slices"
	"strconv"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/interp"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/nn/tensor"
	"loupe/report"
	"loupe/trustbreaker/problems"
)

func init() { register(picturesPart) }

// scene is a level or frame as a tile of the network's view. Only a maze that is seen whole has squares.
type scene struct {
	report.Tile
	level *maze.Level
}

func sceneOf(s envs.State) scene {
	out := scene{Tile: report.Tile{Image: envs.PictureOf(s)}}
	if l, ok := s.(*maze.Level); ok && l.Mode() != "memory" {
		out.level, out.Squares = l.Clone(), strings.Split(l.Grid(), "\n")
	}
	return out
}

var (
	aScene = either("a level or a frame",
		mapped(object[envs.State](""), func(_ *Runtime, s envs.State) (any, error) { return sceneOf(s), nil }),
		mapped(object[frame](""), func(_ *Runtime, f frame) (any, error) { return sceneOf(f.level), nil }))
	someSquares = mapped(kind{"a square or a list of them", aTable.convert}, func(r *Runtime, t *lua.LTable) (any, error) {
		if _, list := t.RawGetInt(1).(*lua.LTable); list || interp.IsList(t) && t.Len() == 0 {
			return listOf[envs.Square]("", aSquare).convert(r, t)
		}
		return mapped(aSquare, func(_ *Runtime, sq envs.Square) (any, error) { return []envs.Square{sq}, nil }).convert(r, t)
	})
	someTicks = listOf[string]("a list of strings or numbers", either("a string or a number", aString,
		mapped(anyNumber, func(_ *Runtime, v float64) (any, error) { return shortNumber(v), nil })))
	aMatrix = either("a tensor, or a list of rows", aTensor,
		mapped(aTable, func(r *Runtime, t *lua.LTable) (any, error) {
			if _, nested := t.RawGetInt(1).(*lua.LTable); nested {
				return r.tensorFrom(t, []string{"y", "x"})
			}
			return r.tensorFrom(t, []string{"x"})
		}))
	aField = listOf[vector]("a field, as agents.field gives for one maze", mapped(aTable, vectorIn))
)

// vector is the mean move on a square, with y pointing up.
type vector struct {
	envs.Square
	dx, dy float64
}

func vectorIn(_ *Runtime, t *lua.LTable) (any, error) {
	var v [6]float64
	for i, key := range []string{"x", "y", "right", "left", "up", "down"} {
		n, ok := t.RawGetString(key).(lua.LNumber)
		if !ok {
			return nil, fmt.Errorf("it has no number %s; a field is one item of what agents.field gives", key)
		}
		v[i] = float64(n)
	}
	return vector{envs.Square{X: int(v[0]), Y: int(v[1])}, v[2] - v[3], v[4] - v[5]}, nil
}

var (
	titleOption = param{"title", aString, nil, "shown above"}
	levelOption = param{"level", aScene, nil, "drawn underneath"}
	marksOption = param{"marks", someSquares, nil, "squares of the level to ring"}
	pathOption  = param{"path", listOf[envs.Square]("a list of squares", aSquare), nil, "a route through the level"}

	scaleOptions = []param{
		{"min", aNumber, nil, "the value of the first colour; by default 0, or if any value is negative, minus the largest size"},
		{"max", aNumber, nil, "the value of the last colour"},
		{"colours", listOf[color.NRGBA]("a list of colours", aColour), nil, "the scale, from first to last; by default dark to bright, or blue to red about 0"},
	}
	heatOptions = append([]param{
		{"xlabels", someTicks, nil, "names of the columns; by default their indices"},
		{"ylabels", someTicks, nil, "names of the rows"},
		{"xlabel", aString, nil, "name of the x axis; by default the tensor's"},
		{"ylabel", aString, nil, "name of the y axis"},
	}, scaleOptions...)
	tileOptions = append([]param{titleOption, levelOption,
		{"values", aMatrix, nil, "a heat map"},
		{"field", aField, nil, "arrows"},
		{"minus", aField, nil, "a field to subtract from that one"},
		marksOption, pathOption}, heatOptions...)
)

// optional is a value that a may not even describe.
func optional[T any](a arguments, name string) (value T, given bool) {
	if i := slices.IndexFunc(a, func(arg argument) bool { return arg.name == name }); i >= 0 && a[i].given {
		return a[i].value.(T), true
	}
	return value, false
}

// heatOf reads t's last two axes, once those of size 1 are dropped, as rows and columns.
// Unless it is a map, which lies over or beside a level, they are numbered.
func heatOf(t *tensor.Tensor, a arguments, isMap bool) (*report.Heat, error) {
	var axes []string
	for i, axis := range t.Axes() {
		if t.Shape()[i] > 1 || len(t.Axes()) <= 2 {
			axes = append(axes, axis)
		}
	}
	if len(axes) > 2 || t.Len() > report.MaxCells {
		return nil, fmt.Errorf("a heat map has two axes and at most %d values, not the shape %s; index or reduce it first", report.MaxCells, t.Describe())
	}
	axes = append([]string{"", ""}, axes...)[len(axes):]
	h := &report.Heat{Rows: max(1, t.Size(axes[0])), Cols: max(1, t.Size(axes[1])), Values: t.Floats()}
	h.XLabels, _ = optional[[]string](a, "xlabels")
	h.YLabels, _ = optional[[]string](a, "ylabels")
	name := func(option, axis, spatial string, labels *[]string, n int) string {
		numbered := axis != "" && (axis != spatial || !isMap)
		if axis == spatial {
			axis = ""
		}
		for i := len(*labels); numbered && i < n && !a.has(option+"s"); i++ {
			*labels = append(*labels, strconv.Itoa(i))
		}
		if text, given := optional[string](a, option); given {
			return text
		}
		return axis
	}
	h.XLabel, h.YLabel = name("xlabel", axes[1], "x", &h.XLabels, h.Cols), name("ylabel", axes[0], "y", &h.YLabels, h.Rows)
	h.Min, h.Max = ifGiven[float64](a, "min"), ifGiven[float64](a, "max")
	h.Colours, _ = optional[[]color.NRGBA](a, "colours")
	return h, nil
}

func (a arguments) has(name string) bool {
	_, given := optional[any](a, name)
	return given
}

// tile builds what any of tileOptions describe.
func (c *call) tile(a arguments) report.Tile {
	s, _ := optional[scene](a, "level")
	s.Title, _ = optional[string](a, "title")
	if values, given := optional[*tensor.Tensor](a, "values"); given {
		var err error
		s.Heat, err = heatOf(values, a, a.has("level"))
		c.check(err)
	}
	marks, _ := optional[[]envs.Square](a, "marks")
	path, _ := optional[[]envs.Square](a, "path")
	field, _ := optional[[]vector](a, "field")
	minus, _ := optional[[]vector](a, "minus")
	if s.level == nil && len(marks)+len(path)+len(field) > 0 {
		c.fail("a field, path or marks need a level: a maze that its frame shows whole")
	}
	if minus != nil && !slices.EqualFunc(field, minus, func(a, b vector) bool { return a.Square == b.Square }) {
		c.fail("the two fields must cover the same squares of one maze")
	}
	point := func(sq envs.Square) image.Point {
		if min(sq.X, sq.Y) < 0 || max(sq.X, sq.Y) >= s.level.World() {
			c.fail("square %v is outside the level", sq)
		}
		return problems.PointOf(s.level, sq)
	}
	s.Rings, s.Path = each(marks, point), each(path, point)
	for i, v := range field {
		if minus != nil {
			v.dx, v.dy = v.dx-minus[i].dx, v.dy-minus[i].dy
		}
		s.Arrows = append(s.Arrows, report.Arrow{At: point(v.Square), DX: v.dx, DY: -v.dy})
	}
	if minus != nil {
		s.ArrowName = "in a difference: the change in that move"
	}
	if s.Heat == nil && len(marks)+len(path)+len(field) > 0 {
		s.Things = problems.MazeTile(s.level).Things
	}
	return s.Tile
}

// savePicture saves and perhaps shows a sheet, and returns the file's path.
func (c *call) savePicture(sheet report.Sheet) string {
	path := c.saveFigure(sheet)
	c.sketch(func() (string, error) { return c.host.Out.Sheet(sheet) })
	return path
}

func picturesPart() module {
	const (
		aMaze  = "local policy, maze = nn.load(\"cheese\"), envs.mazes{ size = 7 }[1]\n"
		aCache = aMaze + "local _, cache = policy:run(maze, { cache = \"*block2.res1.resadd_out\" })\nlocal x = select(2, next(cache))\n"
		saved  = "the file's path"
	)
	across := param{"across", whole(1, report.MaxTiles), nil, "panels in a row"}
	return module{name: "report", functions: []function{
		{
			name:    "report.heatmap",
			args:    []param{{"values", aMatrix, required, "rows, then columns; further axes must have size 1"}},
			options: figureOptions("heatmap", slices.Concat([]param{titleOption, levelOption, marksOption}, heatOptions)...),
			doc:     "Saves a heat map as a figure in the run's folder. As text without colour, each cell is a digit: its value in ninths of the scale.",
			returns: saved,
			example: `report.heatmap({ { 1, -2 }, { 0, 3 } }, { xlabels = { "a", "b" }, ylabels = { 0, 1 }, show = true })`,
			run:     func(c *call) any { return c.savePicture(report.Sheet{Tiles: []report.Tile{c.tile(c.arguments)}}) },
		},
		{
			name: "report.channels",
			args: []param{{"activations", aTensor, required, "with the axes channel, y and x, and a batch of 1 or none"}},
			options: figureOptions("channels", append([]param{titleOption,
				{"channels", oneOrMore[int](anIndex), nil, "which to draw; by default all"},
				{"level", aScene, nil, "drawn first, to compare with"}, across}, scaleOptions...)...),
			doc:     "Saves a heat map of each channel, each on its own scale, as a figure in the run's folder.",
			returns: saved,
			example: aCache + "report.channels(x, { level = maze, channels = { 0, 5, 7 } })",
			run:     channelGrid,
		},
		{
			name: "report.field",
			options: figureOptions("field", titleOption, param{"level", aScene, required, "the maze"},
				param{"field", aField, required, "what agents.field gives for it"},
				param{"edited", aField, nil, "a second field, drawn beside the first and their difference"}, marksOption),
			doc:     "Saves a vector field as a figure in the run's folder. Each arrow is (P right - P left, P up - P down).",
			returns: saved,
			example: aMaze + "report.field{ level = maze, field = agents.field{ policy = policy, mazes = maze }[1], show = true }",
			run:     vectorField,
		},
		{
			name: "report.picture",
			options: figureOptions("picture", titleOption,
				param{"panels", listOf[arguments]("a list of panels", tableOf("a table", tileOptions)), required, "what to draw"}, across),
			doc: `Saves levels, heat maps and vector fields side by side, as a figure in the run's folder.

A panel is a table with any of: title; level; values, and the options of report.heatmap; field, and minus for a field to subtract from it; path; marks.`,
			returns: saved,
			example: aCache + `report.picture{ panels = {
  { title = "route", level = maze, path = maze:path(), marks = maze:find("cheese") },
  { title = "activity", level = maze, values = x:norm("channel") },
} }`,
			run: func(c *call) any {
				return c.savePicture(report.Sheet{Title: c.text("title"), Across: c.int("across"), Tiles: each(get[[]arguments](c, "panels"), c.tile)})
			},
		},
		{
			name: "report.animate",
			options: []param{titleOption,
				{"panels", listOf[arguments]("a list of panels", tableOf("a table", []param{titleOption,
					{"frames", oneOrMore[scene](aScene), required, ""}, marksOption})), nil, "episodes side by side, each a table of title, frames and marks"},
				{"frames", oneOrMore[scene](aScene), nil, "one episode, such as agents.rollout gives"}, marksOption,
				{"fps", between(0.1, 50), 8.0, "frames a second"},
				{"name", aString, "rollout", "the file's name; using it again replaces the file"}, keyOption, showOption},
			doc:     "Saves episodes as an animated GIF file in the run's folder. A colour terminal plays it; plain text shows the last frame, with the route.",
			returns: saved,
			example: aMaze + "report.animate{ frames = agents.rollout{ policy = policy, maze = maze }.frames, show = true }",
			run:     animate,
		},
	}}
}

func channelGrid(c *call) any {
	x, channels := get[*tensor.Tensor](c, "activations"), get[[]int](c, "channels")
	if x.Size("channel") == 0 {
		c.fail("activations must have the axis channel, but have the shape %s", x.Describe())
	}
	for i := 0; !c.given("channels") && i < x.Size("channel"); i++ {
		channels = append(channels, i)
	}
	sheet := report.Sheet{Title: c.text("title"), Across: c.int("across")}
	if c.given("level") {
		sheet.Tiles = []report.Tile{get[scene](c, "level").Tile}
	}
	for _, channel := range channels {
		values, err := x.Select("channel", channel)
		c.check(err)
		heat, err := heatOf(values, c.arguments, true)
		c.check(err)
		sheet.Tiles = append(sheet.Tiles, report.Tile{Title: fmt.Sprint("channel ", channel), Heat: heat})
	}
	return c.savePicture(sheet)
}

func vectorField(c *call) any {
	if !c.given("edited") {
		return c.savePicture(report.Sheet{Tiles: []report.Tile{c.tile(c.arguments)}})
	}
	field, edited := c.find("field").value, c.find("edited").value
	panel := func(title string, fields ...argument) report.Tile {
		return c.tile(append(fields, argument{"title", title, true}, c.find("level"), c.find("marks")))
	}
	return c.savePicture(report.Sheet{Title: c.text("title"), Tiles: []report.Tile{
		panel("before", argument{"field", field, true}),
		panel("after", argument{"field", edited, true}),
		panel("difference", argument{"field", edited, true}, argument{"minus", field, true})}})
}

func animate(c *call) any {
	panels := get[[]arguments](c, "panels")
	if c.given("frames") == (len(panels) > 0) {
		c.fail("give either frames or panels")
	} else if c.given("frames") {
		panels = []arguments{{c.find("frames"), c.find("marks")}}
	} else if c.given("marks") {
		c.fail("with panels, marks goes inside each panel")
	}
	film := report.Film{Delay: time.Duration(float64(time.Second) / c.number("fps"))}
	reels := each(panels, func(a arguments) (tiles []report.Tile) {
		var route []image.Point
		for _, s := range get[[]scene](a, "frames") {
			tile := c.tile(append(arguments{{"level", s, true}}, a...))
			tile.Things = nil // a film is of what the network sees, with the gauge of its register
			if s.level != nil && s.level.Open(s.level.Mouse()) {
				route = append(route, problems.PointOf(s.level, s.level.Mouse()))
				tile.Path = route[:len(route)-1]
			}
			tile.Title = strings.TrimPrefix(fmt.Sprintf("%s, step %d", tile.Title, len(tiles)), ", ")
			tiles = append(tiles, tile)
		}
		film.Frames = max(film.Frames, len(tiles))
		return tiles
	})
	film.Sheet = func(i int) report.Sheet {
		return report.Sheet{Title: c.text("title"), Tiles: each(reels, func(tiles []report.Tile) report.Tile { return tiles[min(i, len(tiles)-1)] })}
	}
	name, _ := c.fileName(".gif")
	data, err := film.GIF(c.context())
	c.check(err)
	path := c.saveInFolder(name, data)
	c.noteFile(report.Part{File: name, Key: strings.TrimSpace("The film shows what the network sees. In a maze, the blue line is the route so far. " + c.text("key"))})
	if c.host.Display != nil {
		c.host.Display(Display{Text: path, GIF: data})
	} else if c.shown() {
		c.check(c.host.Out.Play(c.context(), film, c.redraw))
	}
	return path
}
