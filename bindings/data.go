package bindings

import (
	"fmt"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/data"
	"loupe/report"
)

func init() { register(dataModule) }

var (
	aDataset = object[*data.Table]("a dataset")
	// aLabel converts to a string.
	aLabel = kind{"a string, a number, or true or false", func(_ *Runtime, v lua.LValue) (any, error) {
		if t := v.Type(); t != lua.LTString && t != lua.LTNumber && t != lua.LTBool {
			return nil, errKind
		}
		return v.String(), nil
	}}
)

const aSmallDataset = `local file = io.open(report.path("reviews.csv"), "w")
file:write("text,stars,mood,paid\nA fine phone,5,Good,yes\nCold soup,1,bad,no\n")
file:close()
local reviews = data.read(report.path("reviews.csv"))
`

// readData reads a file, folder or Hugging Face data set that Lua names.
func (c *call) readData(source string, columns []string) *data.Table {
	path, _, err := c.locate(source)
	c.check(err)
	client, finish := c.hub()
	defer finish()
	t, err := data.Read(c.context(), path, data.Options{Columns: columns, Hub: client})
	c.check(err)
	return t
}

func dataModule() module {
	return module{name: "data", doc: "Labelled tables, from files or Hugging Face.", classes: []class{datasetClass()}, functions: []function{{
		name:    "data.read",
		args:    []param{{"source", aString, required, `a CSV, TSV, JSON, JSON Lines or Parquet file, a folder of them, or a Hugging Face data set as "owner/name"`}},
		options: []param{{"columns", someStrings, nil, "those that must be there; they also tell the header from a title"}},
		doc:     `Reads a table. The files of a folder or data set are joined, and their names give a column "split".`,
		returns: "a dataset",
		example: aSmallDataset + `print(reviews)`,
		run:     func(c *call) any { return c.readData(c.text("source"), c.texts("columns")) },
	}}}
}

func datasetClass() class {
	column := []param{{"column", aString, required, "its name, in any letter case"}}
	table := func(c *call) *data.Table { return c.self.(*data.Table) }
	return class{
		name: "dataset", goType: reflect.TypeFor[*data.Table](), indexHint: `dataset:texts("text")[1]`,
		doc: "Rows of named columns. Reading a column with an empty cell is an error that names the row.",
		text: func(self any) string {
			t := self.(*data.Table)
			return report.Escape(fmt.Sprintf("dataset %s, of %d rows: %s", t.Source, t.Len(), strings.Join(t.Columns(), ", ")))
		},
		fields: []field{
			fieldOf("rows", "how many it has", func(t *data.Table) any { return t.Len() }),
			fieldOf("columns", "their names", func(t *data.Table) any { return t.Columns() }),
			fieldOf("notes", "what was passed over: a title, empty rows, files in a second format", func(t *data.Table) any { return t.Notes }),
		},
		methods: []function{
			{
				name: "dataset:has", args: column, doc: "Says whether there is such a column.", returns: "true or false",
				example: aSmallDataset + `print(reviews:has("split"))`,
				run:     func(c *call) any { return table(c).Has(c.text("column")) },
			},
			{
				name: "dataset:texts", args: column, doc: "Gives a column as it stands.", returns: "a list of strings",
				example: aSmallDataset + `report.show(reviews:texts("text"))`,
				run:     func(c *call) any { return c.result(table(c).Texts(c.text("column"))) },
			},
			{
				name: "dataset:labels", args: column,
				doc:     "Numbers a column's labels from 0, in sorted order. Letter case, surrounding space and 1.0 for 1 make no difference. Hugging Face's classes keep their names and numbers, with -1 for an unlabelled row.",
				returns: "a list with each row's number, and a list of the labels, in which item i has the number i - 1",
				example: aSmallDataset + `local ids, names = reviews:labels("mood")
print(ids[1], names[ids[1] + 1])`,
				run: func(c *call) any {
					ids, names, err := table(c).Labels(c.text("column"))
					return c.result(several{ids, names}, err)
				},
			},
			{
				name: "dataset:numbers", args: column, doc: "Gives a column of numbers, written with a decimal point or comma. One that could be read two ways, as 1.250 may, is an error.", returns: "a list of numbers",
				example: aSmallDataset + `report.show(reviews:numbers("stars"))`,
				run:     func(c *call) any { return c.result(table(c).Numbers(c.text("column"))) },
			},
			{
				name: "dataset:flags", args: column, doc: "Gives a column whose cells are true or false, yes or no, y or n, 1 or 0, or lists of those. probes.fit takes it as labels.",
				returns: "a list with a list of true or false for each row",
				example: aSmallDataset + `print(reviews:flags("paid")[1][1])`,
				run:     func(c *call) any { return c.result(table(c).Flags(c.text("column"))) },
			},
			{
				name:    "dataset:where",
				args:    []param{{"labels", mapOf[[]string]("a table of column = label", oneOrMore[string](aLabel)), required, "for each column, a label or a list of them"}},
				doc:     "Keeps the rows that match in every column given. A label that no row has is an error.",
				returns: "a dataset",
				example: aSmallDataset + `print(reviews:where{ mood = "good", stars = 5 })`,
				run: func(c *call) any {
					t := table(c)
					for _, wanted := range get[[]named[[]string]](c, "labels") {
						var err error
						t, err = t.Where(wanted.name, wanted.value...)
						c.check(err)
					}
					return t
				},
			},
		},
	}
}
