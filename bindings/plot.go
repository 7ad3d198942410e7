package bindings

import (
	"encoding/hex"
	"image/color"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"golang.org/x/image/colornames"

	"loupe/nn/tensor"
	"loupe/report"
)

var someNumbers = either("a list of numbers, or a tensor", listOf[float64]("", anyNumber),
	mapped(aTensor, func(_ *Runtime, t *tensor.Tensor) (any, error) {
		if len(t.Shape()) != 1 {
			return nil, errKind
		}
		return each(t.Floats(), func(v float32) float64 { return float64(v) }), nil
	}))

var aColour = mapped(kind{`a colour, such as "#0072b2" or "crimson"`, aString.convert}, func(_ *Runtime, name string) (any, error) {
	if c, known := colornames.Map[strings.ToLower(name)]; known {
		return color.NRGBA(c), nil
	}
	rgb, err := hex.DecodeString(strings.TrimPrefix(name, "#"))
	if err != nil || len(rgb) != 3 {
		return nil, errKind
	}
	return color.NRGBA{rgb[0], rgb[1], rgb[2], 255}, nil
})

var aSeries = mapped(tableOf("a series { name = ..., y = ... }", []param{
	{"name", aString, nil, ""},
	{"x", someNumbers, nil, ""},
	{"y", either("a list of numbers or of estimates, or a tensor", mapped(aTable, estimates), someNumbers), required, ""},
	{"low", someNumbers, nil, ""},
	{"high", someNumbers, nil, ""},
	{"labels", someTicks, nil, ""},
	{"colour", aColour, nil, ""},
	{"dashed", aFlag, false, ""},
	{"points", aFlag, false, ""},
	{"bars", aFlag, false, ""},
}), func(_ *Runtime, a arguments) (any, error) {
	s := report.Series{Name: a.text("name"), X: get[[]float64](a, "x"), Low: get[[]float64](a, "low"), High: get[[]float64](a, "high"),
		Labels: a.texts("labels"), Colour: ifGiven[color.NRGBA](a, "colour"), Dashed: a.flag("dashed"), Points: a.flag("points"), Bars: a.flag("bars")}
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

// ifGiven is nil for an option that was left out.
func ifGiven[T any](a arguments, name string) *T {
	if value, given := optional[T](a, name); given {
		return &value
	}
	return nil
}

var panelOptions = []param{
	{"title", aString, nil, "shown above"},
	{"series", listOf[report.Series]("a list of series", aSeries), nil, "the lines, points or bars"},
	{"labels", listOf[string]("a list of strings", aString), nil, "names along the x axis, such as sites"},
	{"xlabel", aString, nil, "name of the x axis"},
	{"ylabel", aString, nil, "name of the y axis"},
	{"ymin", aNumber, nil, "bottom of the y axis; a point below it is drawn as an arrowhead"},
	{"ymax", aNumber, nil, "top of the y axis"},
	{"xlog", aFlag, false, "makes the x axis logarithmic"},
	{"ylog", aFlag, false, "makes the y axis logarithmic"},
	{"bins", whole(1, report.MaxBins), nil, "draws each series' y as a histogram, in so many bins that all share"},
	{"rules", anyNumberOf[float64](aNumber), nil, "heights of reference lines, such as chance"},
}

func panelFrom(a arguments) report.Panel {
	return report.Panel{Title: a.text("title"), XLabel: a.text("xlabel"), YLabel: a.text("ylabel"), Labels: a.texts("labels"),
		YMin: ifGiven[float64](a, "ymin"), YMax: ifGiven[float64](a, "ymax"), XLog: a.flag("xlog"), YLog: a.flag("ylog"), Bins: a.int("bins"),
		Rules: get[[]float64](a, "rules"), Series: get[[]report.Series](a, "series")}
}

func plotFunction() function {
	return function{
		name: "report.plot",
		options: figureOptions("plot", append([]param{
			{"panels", listOf[arguments]("a list of panels", tableOf("a table", panelOptions)), nil, "plots side by side, each a table of the options from title to rules"},
			{"across", whole(1, report.MaxPanels), 3, "panels in a row"},
		}, panelOptions...)...),
		doc: `Saves lines, points, bars or histograms as a figure in the run's folder, with its numbers.

A series is a table. Its y is a list of numbers or of estimates, or a tensor with one axis. It may have a name for the
legend, x (by default 0, 1, ...), low and high for intervals, a colour, labels that name its points, and dashed = true,
bars = true, or points = true for a scatter plot. Series with the same name have the same colour in every panel.`,
		returns: "the file's path",
		example: `report.plot{ name = "loss.svg", xlabel = "step", ylog = true, series = {
  { name = "mine", y = { 3, 2, 1.5 }, low = { 2.5, 1.8, 1.4 }, high = { 3.5, 2.2, 1.6 } },
  { name = "control", y = { 3, 3, 3 }, dashed = true },
} }`,
		run: savePlot,
	}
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
	path := c.saveFigure(figure)
	c.sketch(func() (string, error) { return c.host.Out.Figure(figure) })
	return path
}
