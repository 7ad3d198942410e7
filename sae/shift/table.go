package shift

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"loupe/data"
	"loupe/internal/pick"
	"loupe/nn/language"
	"loupe/sae"
)

// TableOptions says how a table becomes a task. Zero values stand for the defaults.
type TableOptions struct {
	// Text, Intended and Spurious name columns.
	Text, Intended, Spurious string
	// The values for no and yes are by default a column's first and last, in sorted order.
	IntendedValues, SpuriousValues []string
	// Split names a column of train and test, and Group one whose equal rows are near copies.
	// By default they are "split" and "group", if the table has those. None uses no column.
	Split, Group string
	Context      int // the most tokens of a text: DefaultContext
	Most         int // the most rows of a cell: DefaultMost
	Seed         uint64
}

// Defaults of TableOptions.
const (
	None           = "none"
	DefaultContext = 128
	DefaultMost    = 12_000
)

const (
	// leastInCell gives a head enough rows to be fitted.
	leastInCell = 10
	// leastGroups tells a column of near copies from one that is called "group" for another reason.
	leastGroups = 20
	testShare   = 0.3
)

// sorter deals a table's rows into cells, and accounts for those that it leaves out.
type sorter struct {
	*data.Table
	TableOptions
	rows  []int // those still in
	notes []string
}

// FromTable makes a task of texts. Its notes count every row that is left out.
func FromTable(table *data.Table, lm *language.Model, o TableOptions) (*Task, error) {
	if strings.EqualFold(o.Intended, o.Spurious) {
		return nil, fmt.Errorf("the intended and the spurious label are both the column %q", o.Intended)
	}
	s := &sorter{Table: table, TableOptions: o, notes: slices.Clone(table.Notes)}
	for i := range table.Len() {
		s.rows = append(s.rows, i)
	}
	texts, errText := table.Texts(o.Text)
	y, intended, errIntended := s.binary(o.Intended, o.IntendedValues)
	z, spurious, errSpurious := s.binary(o.Spurious, o.SpuriousValues)
	if err := cmp.Or(errText, errIntended, errSpurious); err != nil {
		return nil, err
	}
	groups, err := s.groups(texts)
	if err != nil {
		return nil, err
	}
	side, err := s.split(groups)
	if err != nil {
		return nil, err
	}
	var cells [2][2][2][]int
	for _, row := range s.rows {
		cells[side[row]][y[row]][z[row]] = append(cells[side[row]][y[row]][z[row]], row)
	}
	t := &Task{Intended: intended, Spurious: spurious}
	rng, over, long := rand.New(rand.NewPCG(o.Seed, 0x7461)), 0, 0
	for side, into := range []*Cells{&t.Train, &t.Test} {
		for _, at := range everyCell {
			rows := cells[side][at[0]][at[1]]
			rng.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
			kept := min(len(rows), cmp.Or(o.Most, DefaultMost))
			over, rows = over+len(rows)-kept, rows[:kept]
			examples, cut, err := Tokenize(lm, pick.At(texts, rows), o.Context)
			if empty := (emptyText{}); errors.As(err, &empty) {
				return nil, fmt.Errorf("%s: the text has no token to read", table.Place(rows[empty.index]))
			} else if err != nil {
				return nil, err
			}
			if into[at[0]][at[1]], long = examples, long+cut; side == 1 {
				t.Groups[at[0]][at[1]] = pick.At(groups, rows)
			}
		}
	}
	s.note(over, "Left out %d rows of cells that have over %d.", cmp.Or(o.Most, DefaultMost))
	s.note(long, "Cut %d texts to their first %d tokens.", contextOf(lm, o.Context))
	if err := t.check(); err != nil {
		return nil, errors.New(strings.Join(append([]string{err.Error()}, s.notes...), "\n"))
	}
	t.Notes = s.notes
	return t, nil
}

func (s *sorter) note(count int, format string, args ...any) {
	if count > 0 {
		s.notes = append(s.notes, fmt.Sprintf(format, append([]any{count}, args...)...))
	}
}

// leave drops the rows whose value is below 0, and counts them.
func (s *sorter) leave(values []int) int {
	before := len(s.rows)
	s.rows = slices.DeleteFunc(s.rows, func(row int) bool { return values[row] < 0 })
	return before - len(s.rows)
}

// binary gives each row 0 or 1 by two values of a column, and leaves out those that have another.
func (s *sorter) binary(column string, chosen []string) (values []int, l Label, err error) {
	ids, names, err := s.Labels(column)
	if err != nil {
		return nil, l, err
	}
	if len(names) < 2 {
		return nil, l, fmt.Errorf("the column %q needs two values, and has only: %s", column, listed(names))
	} else if len(chosen) == 0 {
		chosen = []string{names[0], names[len(names)-1]}
	} else if len(chosen) != 2 || data.Label(chosen[0]) == data.Label(chosen[1]) {
		return nil, l, fmt.Errorf("choose two different values of %q, and not: %s", column, listed(chosen))
	}
	l = Label{column, [2]string{data.Label(chosen[0]), data.Label(chosen[1])}}
	for _, value := range l.Values {
		if !slices.Contains(names, value) {
			return nil, l, fmt.Errorf("no row's %q is %.80q; its values are: %s", column, value, listed(names))
		}
	}
	for _, id := range ids {
		values = append(values, slices.Index(l.Values[:], names[id]))
	}
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(l.Values[:], name) })
	first := slices.IndexFunc(s.rows, func(row int) bool { return values[row] < 0 })
	if first >= 0 {
		place := s.Place(s.rows[first])
		s.note(s.leave(values), "Left out %d rows whose %s is neither %s nor %s, but %s. The first is %s.", column, l.Values[0], l.Values[1], listed(others), place)
	}
	return values, l, nil
}

func listed(names []string) string {
	const most = 8
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, fmt.Sprintf("%.40s", name))
	}
	if len(names) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(shown, ", ")
}

// column is the one given, or else the usual one if the table has it and it is no label.
func (s *sorter) column(given, usual string) string {
	if given == "" && s.Has(usual) && !strings.EqualFold(usual, s.Intended) && !strings.EqualFold(usual, s.Spurious) {
		return usual
	} else if given == None {
		return ""
	}
	return given
}

// groups numbers each row's group, below the number of rows. Without a column, equal texts make one.
func (s *sorter) groups(texts []string) ([]int, error) {
	if column := s.column(s.Group, "group"); column != "" {
		ids, names, err := s.Labels(column)
		if err != nil || s.Group != "" || len(names) >= leastGroups {
			s.note(len(names), "The column %[2]s gives %[1]d groups, which intervals resample whole.", column)
			return ids, err
		}
	}
	ids, first := make([]int, len(texts)), map[string]int{}
	for i, text := range slices.Backward(texts) {
		first[strings.ToLower(strings.TrimSpace(text))] = i
	}
	for i, text := range texts {
		ids[i] = first[strings.ToLower(strings.TrimSpace(text))]
	}
	return ids, nil
}

// split gives 0 for each training row and 1 for each test row.
func (s *sorter) split(groups []int) (sides []int, err error) {
	sides = make([]int, s.Len())
	column := s.column(s.Split, "split")
	if column == "" {
		return s.holdOut(groups), nil
	}
	ids, names, err := s.Labels(column)
	if err != nil {
		return nil, err
	} else if len(names) == 1 && s.Split == "" {
		return s.holdOut(groups), nil
	}
	among := func(spellings ...string) int {
		for _, spelling := range spellings {
			if i := slices.Index(names, spelling); i >= 0 {
				return i
			}
		}
		return -1
	}
	used := []int{among("train", "training"), among("test", "testing", "validation", "valid", "val", "dev")}
	if slices.Contains(used, -1) {
		return nil, fmt.Errorf("the column %q needs the values train and test, and has: %s; split=%s splits the rows at random", column, listed(names), None)
	}
	for i, id := range ids {
		sides[i] = slices.Index(used, id)
	}
	s.note(s.leave(sides), "Left out %d rows whose %s is neither %s nor %s.", column, names[used[0]], names[used[1]])
	tested := make([]bool, s.Len())
	for _, row := range s.rows {
		tested[groups[row]] = tested[groups[row]] || sides[row] == 1
	}
	for _, row := range s.rows {
		if sides[row] == 0 && tested[groups[row]] {
			sides[row] = -1
		}
	}
	s.note(s.leave(sides), "Left out %d training rows that have a copy, or a row of their group, in the test; group=%s counts only equal texts.", None)
	return sides, nil
}

// holdOut puts whole groups in the test set, at random, until it has its share of the rows.
func (s *sorter) holdOut(groups []int) []int {
	sizes, sideOf, held := make([]int, s.Len()), make([]int, s.Len()), 0
	for _, row := range s.rows {
		sizes[groups[row]]++
	}
	for _, g := range rand.New(rand.NewPCG(s.Seed, 0x7370)).Perm(len(sizes)) {
		if float64(held) < testShare*float64(len(s.rows)) {
			sideOf[g], held = 1, held+sizes[g]
		}
	}
	s.note(held, "Held out %d rows at random for the test, with copies and groups on one side.")
	return pick.At(sideOf, groups)
}

type emptyText struct{ index int }

func (e emptyText) Error() string { return fmt.Sprintf("text %d has no token to read", e.index+1) }

func contextOf(lm *language.Model, context int) int {
	return min(cmp.Or(context, DefaultContext), lm.Transformer().Context)
}

// Tokenize makes examples of at most context tokens, and counts the texts that it cuts.
// They start with BOS if the model has one, since a first token is never read.
func Tokenize(lm *language.Model, texts []string, context int) (examples []sae.Example, cut int, err error) {
	context = contextOf(lm, context)
	for i, ids := range lm.Tokenizer.EncodeAll(texts) {
		if ids, err = lm.Started(ids[:min(len(ids), context+1)], lm.BOS >= 0); err != nil {
			return nil, 0, err
		} else if len(ids) < 2 {
			return nil, 0, emptyText{i}
		}
		examples, cut = append(examples, sae.Example{Tokens: ids[:min(len(ids), context)]}), cut+bit(len(ids) > context)
	}
	return examples, cut, nil
}

// Texts is the inverse of Tokenize.
func Texts(lm *language.Model, examples []sae.Example) []string {
	texts := make([]string, len(examples))
	for i, e := range examples {
		texts[i] = lm.Tokenizer.Decode(e.Tokens[bit(lm.BOS >= 0):])
	}
	return texts
}
