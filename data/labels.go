package data

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"loupe/internal/split"
	"loupe/internal/suggest"
)

// A comma with three digits after it may group thousands.
var wholeNumber = regexp.MustCompile(`^(-?\d+)(?:\.0+|,00?)$`)

// Label is the form in which labels are compared: lower case, no space around it or full stop after it,
// accents composed, full-width letters as plain ones, and 1.0 as 1.
func Label(cell string) string {
	label := fold(cell)
	if stop := strings.IndexByte(label, '.'); stop > 0 && stop == len(label)-1 {
		label = label[:stop]
	}
	if strings.HasSuffix(label, "0") && strings.ContainsAny(label, ".,") {
		return wholeNumber.ReplaceAllString(label, "$1")
	}
	return label
}

// Missing reports whether a Label is one that programs write for no value.
func Missing(label string) bool {
	return slices.Contains([]string{"na", "n/a", "nan", "<na>", "null", "#n/a", "#value!", "#ref!", "#div/0!"}, label)
}

// Unlabelled is what Labels gives for a row that Hugging Face marks as having no class.
const Unlabelled = -1

// Labels gives each row's index in the column's distinct [Label]s. Those are sorted, numbers first and by value,
// so the order of rows plays no part. A column of Hugging Face's classes keeps their names and numbers.
func (t *Table) Labels(name string) (ids []int, names []string, err error) {
	c, err := t.column(name)
	if err != nil {
		return nil, nil, err
	}
	if c.classes != nil {
		ids, err = parse(t, c, c.class)
		return ids, slices.Clone(c.classes), err
	}
	var labels []string // of each distinct cell
	cells := map[string]int{}
	ids, err = parse(t, c, func(cell string) (int, error) {
		id, seen := cells[cell]
		if !seen {
			id, labels = len(labels), append(labels, Label(cell))
			cells[cell] = id
		}
		return id, nil
	})
	if err != nil {
		return nil, nil, err
	}
	values := map[string]float64{}
	for _, label := range labels {
		values[label] = math.Inf(1)
		if label == "" || label[0] > '9' && label[0] <= '~' {
			continue
		}
		if n, _, ok := number(label); ok {
			values[label] = n
		}
	}
	names = slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(cmp.Compare(values[a], values[b]), cmp.Compare(a, b)) })
	if words := slices.IndexFunc(names, func(name string) bool { return math.IsInf(values[name], 1) }); words > 0 &&
		!slices.ContainsFunc(names[words:], func(name string) bool { return !Missing(name) }) {
		row := slices.IndexFunc(ids, func(id int) bool { return Missing(labels[id]) })
		return nil, nil, fmt.Errorf("%s: %q is %s among numbers, which marks a missing value; fill it in or delete the row", t.place(row), c.name, labels[ids[row]])
	}
	index := make(map[string]int, len(names))
	for i, label := range names {
		index[label] = i
	}
	sorted := make([]int, len(labels))
	for i, label := range labels {
		sorted[i] = index[label]
	}
	for i, id := range ids {
		ids[i] = sorted[id]
	}
	return ids, names, nil
}

// class reads a class's number, or else its name.
func (c *column) class(cell string) (int, error) {
	label := Label(cell)
	if id, err := strconv.Atoi(label); err == nil && id >= Unlabelled && id < len(c.classes) {
		return id, nil
	}
	if id := slices.Index(c.classes, label); id >= 0 {
		return id, nil
	}
	return 0, mustBe(fmt.Sprintf("one of its %d classes", len(c.classes)), cell)
}

// Named gives the name by which Labels knows a user's label, which may be a class's number.
func (t *Table) Named(column, label string) string {
	label = Label(label)
	if c, err := t.column(column); err == nil && c.classes != nil && !slices.Contains(c.classes, label) {
		if id, err := c.class(label); err == nil && id != Unlabelled {
			return c.classes[id]
		}
	}
	return label
}

// nameClasses takes the names of classes from the features of a Hugging Face data set, as JSON.
func (t *Table) nameClasses(features gjson.Result) {
	classes := map[string][]string{}
	for name, feature := range features.ForEach {
		if feature.Get("_type").Str == "ClassLabel" {
			for _, class := range feature.Get("names").Array() {
				classes[name.Str] = append(classes[name.Str], Label(class.String()))
			}
		}
	}
	for j, c := range t.columns {
		if c.classes == nil {
			t.columns[j].classes = classes[c.name]
		}
	}
}

// Where keeps the rows whose [Label] in a column is among the given ones. One that no row has is an error.
func (t *Table) Where(name string, labels ...string) (*Table, error) {
	ids, names, err := t.Labels(name)
	if err != nil {
		return nil, err
	}
	present, wanted := map[string]bool{}, map[string]bool{}
	names = append([]string{strconv.Itoa(Unlabelled)}, names...)
	has, keeps := make([]bool, len(names)), make([]bool, len(names))
	for _, id := range ids {
		has[id+1] = true
	}
	for i, label := range names {
		if has[i] {
			present[label] = true
		}
	}
	for _, label := range labels {
		named := t.Named(name, label)
		if !present[named] {
			return nil, fmt.Errorf("no row of %s has %q under %q%s", t.Source, label, name, suggest.Hint(label, slices.Sorted(maps.Keys(present))))
		}
		wanted[named] = true
	}
	for i, label := range names {
		keeps[i] = wanted[label]
	}
	kept := *t
	kept.picked = ids[:0]
	for i, id := range ids {
		if keeps[id+1] {
			kept.picked = append(kept.picked, t.stored(i))
		}
	}
	return &kept, nil
}

// GroupColumn is where a table marks the rows that belong on one side of a split.
const GroupColumn = "group"

// Groups numbers the group of each row. A split keeps a group on one side.
type Groups = split.Groups

// Groups joins the rows whose texts are copies and, unless column is empty, those that have one label in it.
func (t *Table) Groups(column string, texts []string) (Groups, error) {
	copies := split.Copies(texts)
	if column == "" {
		return copies, nil
	}
	ids, names, err := t.Labels(column)
	if err != nil {
		return nil, err
	}
	if len(names) > len(ids) || slices.Contains(ids, Unlabelled) { // classes may be any numbers
		return split.By(ids).Join(copies), nil
	}
	return split.Groups(ids).Join(copies), nil
}

var flagWords = map[string]bool{
	"1": true, "true": true, "t": true, "yes": true, "y": true,
	"0": false, "false": false, "f": false, "no": false, "n": false,
}

// Flags gives a column in which each cell is a yes or no, or a list of them as JSON, Python or NumPy prints it.
// Rows may share a list.
func (t *Table) Flags(name string) ([][]bool, error) {
	c, err := t.column(name)
	if err != nil {
		return nil, err
	}
	return parse(t, c, func(cell string) (flags []bool, _ error) {
		words, trimmed := []string{cell}, strings.TrimSpace(cell)
		if strings.HasPrefix(trimmed, "[") && strings.HasSuffix(trimmed, "]") {
			words = strings.FieldsFunc(trimmed[1:len(trimmed)-1], func(r rune) bool { return strings.ContainsRune(",\"' \t\r\n", r) })
		}
		for _, word := range words {
			if flag, ok := flagWords[Label(word)]; ok {
				flags = append(flags, flag)
			}
		}
		if len(flags) == 0 || len(flags) < len(words) {
			return nil, mustBe("yes or no, or a list of them in brackets", cell)
		}
		return flags, nil
	})
}
