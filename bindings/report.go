package bindings

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/nn/tensor"
	"loupe/probes"
	"loupe/report"
)

// anEstimate takes a score, or any table with value, low and high, whatever else it holds.
var anEstimate = either("an estimate { value, low, high }", mapped(aTable, estimateIn),
	mapped(aScore, func(_ *Runtime, s probes.Score) (any, error) { return report.Estimate(s.Estimate), nil }))

func estimateIn(_ *Runtime, t *lua.LTable) (any, error) {
	value, hasValue := t.RawGetString("value").(lua.LNumber)
	low, hasLow := t.RawGetString("low").(lua.LNumber)
	high, hasHigh := t.RawGetString("high").(lua.LNumber)
	if !hasValue || !hasLow || !hasHigh {
		return nil, errKind
	}
	return report.Estimate{Value: float64(value), Low: float64(low), High: float64(high)}, nil
}

var aCell = either("a string, number, boolean or estimate", aString, anyNumber, aFlag, anEstimate)

var someNumbers = either("a list of numbers, or a tensor", listOf[float64]("", anyNumber),
	mapped(aTensor, func(_ *Runtime, t *tensor.Tensor) (any, error) {
		if len(t.Shape()) != 1 {
			return nil, errKind
		}
		return each(t.Floats(), func(v float32) float64 { return float64(v) }), nil
	}))

var aSeries = mapped(tableOf("a series { name = ..., y = ... }", []param{
	{"name", aString, nil, ""},
	{"x", someNumbers, nil, ""},
	{"y", either("a list of numbers or of estimates, or a tensor", mapped(aTable, estimates), someNumbers), required, ""},
	{"low", someNumbers, nil, ""},
	{"high", someNumbers, nil, ""},
	{"dashed", aFlag, false, ""},
	{"points", aFlag, false, ""},
}), func(_ *Runtime, a arguments) (any, error) {
	s := report.Series{Name: a.text("name"), X: get[[]float64](a, "x"), Dashed: a.flag("dashed"), Points: a.flag("points"),
		Low: get[[]float64](a, "low"), High: get[[]float64](a, "high")}
	if y, ok := get[any](a, "y").([]float64); ok {
		s.Y = y
		return s, nil
	}
	for _, e := range get[[]report.Estimate](a, "y") {
		s.Y, s.Low, s.High = append(s.Y, e.Value), append(s.Low, e.Low), append(s.High, e.High)
	}
	return s, nil
})

func estimates(r *Runtime, t *lua.LTable) (any, error) {
	if _, err := anEstimate.convert(r, t.RawGetInt(1)); err != nil {
		return nil, errKind
	}
	return listOf[report.Estimate]("", anEstimate).convert(r, t)
}

var panelOptions = []param{
	{"title", aString, nil, "shown above"},
	{"series", listOf[report.Series]("a list of series", aSeries), nil, "the lines"},
	{"labels", listOf[string]("a list of strings", aString), nil, "names along the x axis, such as sites"},
	{"xlabel", aString, nil, "name of the x axis"},
	{"ylabel", aString, nil, "name of the y axis"},
	{"ymin", aNumber, nil, "bottom of the y axis; a point below it is drawn as an arrowhead"},
	{"ymax", aNumber, nil, "top of the y axis"},
	{"rules", anyNumberOf[float64](aNumber), nil, "heights of reference lines, such as chance"},
}

func panelFrom(a arguments) report.Panel {
	limit := func(name string) *float64 {
		if !a.given(name) {
			return nil
		}
		return new(a.number(name))
	}
	return report.Panel{Title: a.text("title"), XLabel: a.text("xlabel"), YLabel: a.text("ylabel"), Labels: a.texts("labels"),
		YMin: limit("ymin"), YMax: limit("ymax"), Rules: get[[]float64](a, "rules"), Series: get[[]report.Series](a, "series")}
}

func reportModule() module {
	return module{name: "report", doc: `Tables, plots and the run's folder.
An estimate is a table { value = ..., low = ..., high = ... }: a score and its interval.`, functions: []function{
		{
			name: "report.table",
			options: []param{
				{"rows", listOf[[]any]("a list of rows", listOf[any]("a list of cells", aCell)), required, "each a list of strings, numbers, booleans or estimates"},
				{"columns", listOf[string]("a list of strings", aString), nil, "their names"},
				{"title", aString, nil, "shown above"},
				{"digits", whole(0, 17), 3, "decimal places, in columns that are not all whole"},
			},
			doc: "Prints an aligned table, which also goes in the run's report and a CSV file.",
			example: `report.table{
  columns = { "policy", "mazes", "success" },
  rows = { { "mine", 1000, { value = 0.98, low = 0.97, high = 0.99 } } },
}`,
			run: func(c *call) any {
				c.table(report.Table{Title: c.text("title"), Columns: c.texts("columns"), Rows: get[[][]any](c, "rows"), Digits: c.int("digits")})
				return nil
			},
		},
		{
			name: "report.plot",
			options: append([]param{
				{"name", aString, "plot", "the file's name; using it again replaces the file"},
				{"panels", listOf[arguments]("a list of panels", tableOf("a table", panelOptions)), nil, "plots side by side, each a table of the options below"},
				{"across", whole(1, report.MaxPanels), 3, "panels in a row"},
				showOption,
			}, panelOptions...),
			doc: `Saves a line plot as a PNG file in the run's folder.

A series is a table. Its y is a list of numbers or of estimates, or a tensor with one axis. It may have a name for the
legend, x (by default 0, 1, ...), low and high for an interval band, dashed = true, or points = true for separate
points with error bars. Series with the same name have the same colour in every panel.`,
			returns: "the file's path",
			example: `report.plot{ name = "loss", xlabel = "step", series = {
  { name = "mine", y = { 3, 2, 1.5 }, low = { 2.5, 1.8, 1.4 }, high = { 3.5, 2.2, 1.6 } },
  { name = "control", y = { 3, 3, 3 }, dashed = true },
} }`,
			run: savePlot,
		},
		{
			name:    "report.text",
			args:    []param{{"text", aString, required, "one paragraph"}},
			doc:     "Prints prose, broken into lines that fit the terminal, and adds it to the run's report.",
			example: `report.text("The intervals are 95% bootstraps over held-out mazes.")`,
			run: func(c *call) any {
				c.check(recordable(len(c.text("text"))))
				c.notePart(report.Part{Text: c.text("text")})
				lines := report.Wrap(c.text("text"), min(c.host.Out.Columns(), shownWidth))
				c.print(report.EscapeLines(strings.Join(lines, "\n")) + "\n")
				return nil
			},
		},
		{
			name:    "report.show",
			args:    []param{{"value", aValue, lua.LNil, "what to print"}},
			doc:     "Prints a value as the REPL does: tables in full, and levels as pictures.",
			example: "report.show{ seeds = { 1, 2, 3 }, best = { seed = 2 } }",
			run: func(c *call) any {
				c.check(c.show(c.context(), get[lua.LValue](c, "value")))
				return nil
			},
		},
		{
			name:    "report.path",
			args:    []param{{"name", aString, required, "a file name"}},
			doc:     "Gives the path of a file in the run's folder. That is --out, or else a fresh folder under runs/. PNG and GIF files saved there appear in the run's report.",
			returns: "the path",
			example: `nn.impala{ seed = 1 }:save(report.path("fresh.safetensors"))`,
			run: func(c *call) any {
				path, err := c.inFolder(c.text("name"))
				c.check(err)
				return path
			},
		},
	}}
}

func savePlot(c *call) any {
	whole := panelFrom(c.arguments)
	figure := report.Figure{Title: whole.Title, Across: c.int("across"), Panels: each(get[[]arguments](c, "panels"), panelFrom)}
	if !c.given("panels") {
		whole.Title = ""
		figure.Panels = []report.Panel{whole}
	} else {
		for _, option := range panelOptions {
			if option.name != "title" && c.given(option.name) {
				c.fail("with panels, %s goes inside each panel", option.name)
			}
		}
	}
	img, err := figure.Draw()
	c.check(err)
	path := c.pictureFile(".png")
	c.check(report.SavePNG(path, img))
	c.sketch(func() (string, error) { return c.host.Out.Figure(figure) })
	return path
}
