package bindings

import (
	"path/filepath"
	"strings"

	lua "github.com/yuin/gopher-lua"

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
				{"key", aString, nil, "says what the columns mean, below it"},
				{"links", listOf[string]("a list of paths", aString), nil, `for each row, a page in the run's folder that it leads to in the report, or ""`},
			},
			doc: "Prints an aligned table, which also goes in the run's report and a CSV file.",
			example: `report.table{
  columns = { "policy", "mazes", "success" },
  rows = { { "mine", 1000, { value = 0.98, low = 0.97, high = 0.99 } } },
}`,
			run: func(c *call) any {
				c.table(report.Table{Title: c.text("title"), Columns: c.texts("columns"), Rows: get[[][]any](c, "rows"), Digits: c.int("digits"),
					Key: c.text("key"), Links: c.linksIn(c.texts("links"))})
				return nil
			},
		},
		plotFunction(),
		{
			name: "report.finding",
			args: []param{
				{"asked", aString, required, "the question, which only the report shows"},
				{"found", aString, required, "the answer, whose first sentence is the report's heading"},
				{"values", listOf[any]("a list of strings, numbers, booleans or estimates", aCell), nil, "take the places of each {} in found, with three digits"},
			},
			doc:     "Opens the run's report with what was asked and what was found, and prints the answer. Each call adds one.",
			example: `report.finding("Does it find the cheese?", "It does in {} of {} mazes.", { { value = 0.98, low = 0.97, high = 0.99 }, 1000 })`,
			run: func(c *call) any {
				found := c.filled(c.text("found"), get[[]any](c, "values"))
				c.check(recordable(len(c.text("asked")) + len(found)))
				if c.host.Record {
					c.Trace.Findings = append(c.Trace.Findings, report.Finding{Asked: c.text("asked"), Found: found})
				}
				c.prose(found)
				return nil
			},
		},
		{
			name:    "report.text",
			args:    []param{{"text", aString, required, "one paragraph"}},
			doc:     "Prints prose, broken into lines that fit the terminal, and adds it to the run's report.",
			example: `report.text("The intervals are 95% bootstraps over held-out mazes.")`,
			run: func(c *call) any {
				c.check(recordable(len(c.text("text"))))
				c.notePart(report.Part{Text: c.text("text")})
				c.prose(c.text("text"))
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

func (c *call) prose(text string) {
	lines := report.Wrap(text, min(c.host.Out.Columns(), shownWidth))
	c.print(report.EscapeLines(strings.Join(lines, "\n")) + "\n")
}

// filled puts values in the places of each {}.
func (c *call) filled(text string, values []any) string {
	if values == nil {
		return text
	}
	parts := strings.Split(text, "{}")
	if len(parts) != len(values)+1 {
		c.fail("found has %d places for %d values", len(parts)-1, len(values))
	}
	for i, v := range values {
		parts[i] += report.InWords(v)
	}
	return strings.Join(parts, "")
}

// linksIn gives files of the run's folder by their names.
func (c *call) linksIn(paths []string) []string {
	return each(paths, func(path string) string {
		if path != "" && filepath.Dir(path) != filepath.Clean(c.host.Folder) {
			c.fail("links are paths of files in the run's folder, and %q is not", path)
		}
		_, name := filepath.Split(path)
		return name
	})
}
