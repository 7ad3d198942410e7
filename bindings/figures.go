package bindings

import (
	"fmt"
	"html/template"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
	"loupe/report"
)

var (
	showOption = param{"show", aFlag, nil, "also draws it as text; by default only in an interactive terminal"}
	keyOption  = param{"key", aString, nil, "says how to read it, beside it in the report"}
)

var aFont = mapped(kind{`"sans", "serif", "mono", or a .ttf or .otf file`, aString.convert}, func(r *Runtime, name string) (any, error) {
	const largest = 64 << 20
	if font, builtIn := report.Fonts[name]; builtIn {
		return font, nil
	} else if filepath.Ext(name) == "" {
		return nil, errKind
	}
	path, err := r.resolve(name, reading)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, largest+1))
	if err != nil {
		return nil, err
	} else if len(data) > largest {
		return nil, fmt.Errorf("%s is over %d MiB, the limit for a font", path, largest>>20)
	}
	return report.ParseFont(data)
})

// figureOptions adds what every figure takes. By default its file is a PNG of that name.
func figureOptions(name string, own ...param) []param {
	return append(slices.Clip(own),
		param{"name", aString, name, "the file's name, which ends in .svg, .pdf, or by default .png; using it again replaces the file"},
		param{"width", between(1, 100), nil, "in inches; by default as the panels need"},
		param{"height", between(1, 100), nil, "in inches"},
		param{"font", aFont, nil, "by default sans"},
		param{"font_size", between(4, 72), float64(report.FontSize), "of the axes' names, in points; other text and lines keep in proportion"},
		param{"dpi", whole(30, 2400), report.DotsPerInch, "of a PNG file"},
		keyOption, showOption)
}

// otherFormats are endings that a user may hope for. Any other is part of a name, as in "head 9.6".
var otherFormats = []string{".jpg", ".jpeg", ".eps", ".ps", ".tif", ".tiff", ".webp", ".bmp", ".pgf", ".tex", ".png", ".svg", ".pdf", ".gif", ".html"}

// fileName is the option name, with the first of some endings unless it has one of them.
func (c *call) fileName(formats ...string) (name, format string) {
	name = c.text("name")
	format = strings.ToLower(filepath.Ext(name))
	switch {
	case name == "":
		c.fail("name is empty")
	case slices.Contains(formats, format):
		return name, format
	case slices.Contains(otherFormats, format):
		c.fail("it saves %s files, not %s", alternatives(formats), format)
	}
	return name + formats[0], formats[0]
}

// saveInFolder writes a file in the run's folder, and gives its path.
func (c *call) saveInFolder(name string, data []byte) string {
	path, err := c.inFolder(name)
	c.check(err)
	c.check(files.Write(path, data))
	return path
}

// saveNumbers writes a figure's CSV file, if it has one, and gives its name.
func (c *call) saveNumbers(figure string, numbers []byte) string {
	if numbers == nil {
		return ""
	}
	c.saveInFolder(figure+".csv", numbers)
	return figure + ".csv"
}

// saveFigure saves a drawing as figureOptions say, adds it to the report or notebook, and gives the file's path.
func (c *call) saveFigure(d report.Drawing) string {
	name, format := c.fileName(report.Formats...)
	style := report.Style{Width: c.number("width"), Height: c.number("height"), Font: get[report.Font](c, "font"), FontSize: c.number("font_size"), DPI: c.int("dpi")}
	data, spelt, err := report.Render(d, format, style)
	c.check(err)
	path := c.saveInFolder(name, data)
	c.noteFile(report.Part{File: name, Key: c.text("key"), Numbers: c.saveNumbers(name, d.Numbers()),
		Draw: func() (template.HTML, error) { return d.HTML(style) }})
	if len(spelt) > 0 {
		fmt.Fprintln(c.recorded(c.host.Err), report.Escape(fmt.Sprintf("The font lacks %.20q, so %s has codes such as %+q. Give a font file that has them, or save it as .svg.",
			string(spelt), name, spelt[0])))
	}
	if c.host.Display != nil {
		shown := Display{Text: path}
		style.DPI = report.DotsPerInch
		shown.SVG, _, err = report.Render(d, ".svg", style)
		c.check(err)
		shown.PNG, _, err = report.Render(d, ".png", style)
		c.check(err)
		c.host.Display(shown)
	}
	return path
}

func (c *call) shown() bool { return c.flag("show") || !c.given("show") && c.host.Out.Interactive }

// sketch prints a picture's text form, if it is wanted, and keeps it out of the run's report.
func (c *call) sketch(draw func() (string, error)) {
	if c.shown() && c.host.Display == nil {
		text, err := draw()
		c.check(err)
		c.redraw(text)
	}
}

func (c *call) redraw(text string) { fmt.Fprint(aboveProgress{c.Runtime, c.host.Out}, text) }
