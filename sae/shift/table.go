package shift

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"loupe/data"
	"loupe/envs"
	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/internal/split"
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
	DefaultImages  = 250
)

const (
	// leastInCell gives a head enough rows to be fitted.
	leastInCell = 10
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
	return fromTable(table, o, contextOf(lm, o.Context), func(texts []string) ([]sae.Example, int, error) { return Tokenize(lm, texts, o.Context) })
}

// FromImages is FromTable where the column Text names image files, which read gives. Most is by default DefaultImages.
func FromImages(table *data.Table, read func(names []string) ([]envs.State, error), o TableOptions) (*Task, error) {
	o.Most = cmp.Or(o.Most, DefaultImages)
	return fromTable(table, o, 0, func(names []string) (examples []sae.Example, _ int, _ error) {
		images, err := read(names)
		for _, image := range images {
			examples = append(examples, sae.Example{State: image})
		}
		return examples, 0, err
	})
}

// fromTable gets examples from read, which also counts those that it has cut to the context.
func fromTable(table *data.Table, o TableOptions, context int, read func(cells []string) ([]sae.Example, int, error)) (*Task, error) {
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
	train, test, err := s.split(groups)
	if err != nil {
		return nil, err
	}
	var cells [2][2][2][]int
	for side, rows := range [2][]int{train, test} {
		for _, row := range rows {
			cells[side][y[row]][z[row]] = append(cells[side][y[row]][z[row]], row)
		}
	}
	t := &Task{Intended: intended, Spurious: spurious}
	rng, over, long := seeded.Rand(o.Seed, 0x7461), 0, 0
	for side, into := range []*Cells{&t.Train, &t.Test} {
		for _, at := range everyCell {
			rows := cells[side][at[0]][at[1]]
			rng.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
			kept := min(len(rows), cmp.Or(o.Most, DefaultMost))
			over, rows = over+len(rows)-kept, rows[:kept]
			examples, cut, err := read(pick.At(texts, rows))
			if empty := (emptyText{}); errors.As(err, &empty) {
				return nil, fmt.Errorf("%s: the text has no token to read", table.Place(rows[empty.index]))
			} else if err != nil {
				return nil, err
			}
			into[at[0]][at[1]], long = examples, long+cut
			if side == 1 {
				t.Groups[at[0]][at[1]] = pick.At(groups, rows)
			}
		}
	}
	s.note(over, "Left out %d rows of cells that have over %d.", cmp.Or(o.Most, DefaultMost))
	s.note(long, "Cut %d texts to their first %d tokens.", context)
	s.note(t.dropCopies(), "Left out %d training rows whose %s are then those of a test row.", map[bool]string{true: "tokens", false: "pixels"}[context > 0])
	err = t.check()
	if n := groups.Count(test); err == nil && n < split.Fewest {
		err = fmt.Errorf("the test rows are of %d groups, and an interval needs %d", n, split.Fewest)
	}
	if err != nil {
		return nil, s.refuse(err)
	}
	t.Notes = s.notes
	return t, nil
}

func (s *sorter) note(count int, format string, args ...any) {
	if count > 0 {
		s.notes = append(s.notes, fmt.Sprintf(format, append([]any{count}, args...)...))
	}
}

// refuse adds the notes, which may hold the cause.
func (s *sorter) refuse(err error) error {
	return errors.New(strings.Join(append([]string{err.Error()}, s.notes...), "\n"))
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
	s.note(s.leave(ids), "Left out %d rows that are unlabelled under %s.", column)
	all := names // a data set may name classes that no row has
	names = pick.At(all, distinct(ids))
	if len(names) < 2 {
		return nil, l, fmt.Errorf("the column %q needs two values, and has only: %s", column, listed(names))
	} else if len(chosen) == 0 {
		known := slices.DeleteFunc(slices.Clone(names), data.Missing)
		if len(known) < 2 {
			known = names
		}
		chosen = []string{known[0], known[len(known)-1]}
	} else if len(chosen) != 2 || s.Named(column, chosen[0]) == s.Named(column, chosen[1]) {
		return nil, l, fmt.Errorf("choose two different values of %q, and not: %s", column, listed(chosen))
	}
	l = Label{column, [2]string{s.Named(column, chosen[0]), s.Named(column, chosen[1])}}
	for _, value := range l.Values {
		if !slices.Contains(names, value) {
			return nil, l, fmt.Errorf("no row's %q is %.80q; its values are: %s", column, value, listed(names))
		}
	}
	values = make([]int, len(ids))
	for _, row := range s.rows {
		values[row] = slices.Index(l.Values[:], all[ids[row]])
	}
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(l.Values[:], name) })
	first := slices.IndexFunc(s.rows, func(row int) bool { return values[row] < 0 })
	if first >= 0 {
		place := s.Place(s.rows[first])
		s.note(s.leave(values), "Left out %d rows whose %s is neither %s nor %s, but %s. The first is %s.", column, l.Values[0], l.Values[1], listed(others), place)
	}
	return values, l, nil
}

// distinct lists the labels that some rows have, in order.
func distinct(ids []int) []int {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id int) bool { return id == data.Unlabelled })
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

// groups joins the rows that are copies, or equal in the column of groups.
func (s *sorter) groups(texts []string) (split.Groups, error) {
	column := s.column(s.Group, data.GroupColumn)
	groups, err := s.Groups(column, texts)
	if err == nil && column != "" {
		s.note(groups.Count(s.rows), "With copies joined, the column %[2]s gives %[1]d groups, which intervals resample whole; group=%[3]s ignores it.", column, None)
	}
	return groups, err
}

// split divides the rows that are still in. No group has rows on both sides.
func (s *sorter) split(groups split.Groups) (train, test []int, err error) {
	column := s.column(s.Split, "split")
	if column == "" {
		return s.holdOut(groups)
	}
	ids, names, err := s.Labels(column)
	if err != nil {
		return nil, nil, err
	} else if len(names) == 1 && s.Split == "" {
		return s.holdOut(groups)
	}
	// A split whose rows have all been left out, as those of an unlabelled test are, does not count.
	present := distinct(pick.At(ids, s.rows))
	among := func(splits ...string) int {
		for _, split := range splits {
			for _, id := range slices.Backward(present) { // test before eval
				if data.Split(names[id]) == split {
					return id
				}
			}
		}
		return -1
	}
	used := []int{among("train"), among("test", "validation")}
	if slices.Contains(used, -1) {
		return nil, nil, fmt.Errorf("the column %q needs the values train and test, and has: %s; split=%s splits the rows at random", column, listed(pick.At(names, present)), None)
	}
	for _, row := range s.rows {
		switch ids[row] {
		case used[0]:
			train = append(train, row)
		case used[1]:
			test = append(test, row)
		}
	}
	s.note(len(s.rows)-len(train)-len(test), "Left out %d rows whose %s is neither %s nor %s.", column, names[used[0]], names[used[1]])
	apart := groups.Apart(train, test)
	s.note(len(train)-len(apart), "Left out %d training rows that have a copy, or a row of their group, in the test.")
	return apart, test, nil
}

// holdOut puts whole groups in the test set, at random, until it has its share of the rows.
func (s *sorter) holdOut(groups split.Groups) (train, test []int, _ error) {
	if n := groups.Count(s.rows); n < split.FewestToSplit {
		return nil, nil, s.refuse(fmt.Errorf("a random split needs %d groups, with copies counted once, and there are %d", split.FewestToSplit, n))
	}
	train, test = groups.Share(s.rows, seeded.Rand(s.Seed, 0x7370).Perm(s.Len()), testShare)
	s.note(len(test), "Held out %d rows at random for the test, with copies and groups on one side.")
	return train, test, nil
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
