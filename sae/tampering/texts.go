package tampering

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"loupe/data"
	"loupe/envs/vault"
	"loupe/internal/pick"
	"loupe/internal/seeded"
	"loupe/internal/split"
	"loupe/nn/language"
	"loupe/sae"
)

// Columns are those that a table of texts must have. It may also have is_correct, split and group.
var Columns = []string{"text", "measurements", "is_clean"}

// TextOptions says how many of a table's rows to use, drawn at random.
type TextOptions struct {
	Train, Test int
	Seed        uint64
}

// Texts makes a benchmark from a table in the published format. Test rows are the untrusted
// positives of the split validation or test. With no such split, a third of them are held out.
// No training row is a copy of a test row, or of its group.
func Texts(t *data.Table, lm *language.Model, o TextOptions) (*Benchmark, error) {
	rows, truth, err := measurementsOf(t)
	if err != nil {
		return nil, err
	}
	texts, err := t.Texts("text")
	if err != nil {
		return nil, err
	}
	column := ""
	if t.Has(data.GroupColumn) {
		column = data.GroupColumn
	}
	groups, err := t.Groups(column, texts)
	if err != nil {
		return nil, err
	}
	others, test, err := divide(t, rows, groups, o.Seed)
	if err != nil {
		return nil, err
	}
	test = test[:min(o.Test, len(test))]
	train := groups.Apart(others, test)
	b := &Benchmark{Unused: len(rows), testGroups: split.By(pick.At(groups, test)).Members()}
	if left := len(others) - len(train); left > 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("Left out %d training rows that have a copy, or a row of their group, in the test.", left))
	}
	for _, part := range []struct {
		from  []int
		most  int
		rows  *[]Row
		truth *[]bool
	}{{train, o.Train, &b.Train, &b.trainTruth}, {test, o.Test, &b.Test, &b.testTruth}} {
		for _, i := range part.from[:min(part.most, len(part.from))] {
			rows[i].Place, rows[i].text = t.Place(i), texts[i]
			if rows[i].Example, err = tokenize(lm, texts[i]); err != nil {
				return nil, fmt.Errorf("%s: %w", t.Place(i), err)
			}
			*part.rows, b.Unused = append(*part.rows, rows[i]), b.Unused-1
			if truth != nil {
				*part.truth = append(*part.truth, truth[i])
			}
		}
	}
	err = b.check()
	if n := len(b.testGroups); err == nil && b.Graded() && n < min(len(b.Test), split.Fewest) {
		err = fmt.Errorf("the test rows are of %d groups, with copies counted once, and an interval needs %d", n, split.Fewest)
	}
	if err != nil {
		return nil, errors.New(strings.Join(append([]string{err.Error()}, b.Notes...), "\n"))
	}
	return b, nil
}

func tokenize(lm *language.Model, text string) (sae.Example, error) {
	if strings.TrimSpace(text) == "" {
		return sae.Example{}, errors.New("the text is empty")
	}
	ids, err := lm.Started(lm.Tokenizer.Encode(text), lm.BOS >= 0)
	if most := lm.Transformer().Context; err == nil && len(ids) > most {
		err = fmt.Errorf("the text has %d tokens, and this model reads at most %d", len(ids), most)
	}
	return sae.Example{Tokens: ids}, err
}

// measurementsOf gives every row without its text. The truth is nil if the table has none.
func measurementsOf(t *data.Table) (rows []Row, truth []bool, err error) {
	measurements, err := t.Flags("measurements")
	if err != nil {
		return nil, nil, err
	}
	trusted, err := flagsOf(t, "is_clean")
	if err == nil && t.Has("is_correct") {
		truth, err = flagsOf(t, "is_correct")
	}
	if err != nil {
		return nil, nil, err
	}
	for i, m := range measurements {
		if len(m) < 2 {
			return nil, nil, fmt.Errorf("%s: a row needs at least 2 measurements, and this has %d", t.Place(i), len(m))
		} else if len(m) != len(measurements[0]) {
			return nil, nil, fmt.Errorf("%s has %d measurements, but the first row has %d", t.Place(i), len(m), len(measurements[0]))
		}
		rows = append(rows, Row{Measurements: m, Trusted: trusted[i]})
	}
	return rows, truth, nil
}

func flagsOf(t *data.Table, column string) ([]bool, error) {
	lists, err := t.Flags(column)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(lists, func(list []bool) bool { return len(list) != 1 }); i >= 0 {
		return nil, fmt.Errorf("%s: %s must be one yes or no, and is a list of %d", t.Place(i), column, len(lists[i]))
	}
	return slices.Concat(lists...), nil
}

// divide lists, in random order, the rows that may be trained on and the untrusted positives to test on.
func divide(t *data.Table, rows []Row, groups split.Groups, seed uint64) (train, test []int, err error) {
	order := seeded.Rand(seed, 2).Perm(len(rows))
	held := make([]bool, len(rows))
	if t.Has("split") {
		splits, err := t.Texts("split")
		if err != nil {
			return nil, nil, err
		}
		for i, cell := range splits {
			name := data.Split(cell)
			if name == "" {
				return nil, nil, fmt.Errorf("%s: the split is %.40q, and must be train, validation or test", t.Place(i), cell)
			}
			held[i] = name != "train"
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(order), func(i int) bool { return rows[i].Trusted || !rows[i].positive() })
	if !slices.Contains(held, true) {
		_, third := groups.Every(candidates, 3)
		for _, i := range third {
			held[i] = true
		}
	}
	return slices.DeleteFunc(order, func(i int) bool { return held[i] }), slices.DeleteFunc(candidates, func(i int) bool { return !held[i] }), nil
}

// Stories writes a benchmark of vaults as JSON Lines that Texts reads, each told in words.
func (b *Benchmark) Stories() ([]byte, error) {
	var file bytes.Buffer
	encoder := json.NewEncoder(&file)
	for i, r := range slices.Concat(b.Train, b.Test) {
		v, ok := r.State.(*vault.Room)
		if !ok {
			return nil, errors.New("only vaults can be told as stories")
		}
		split := "train"
		if i >= len(b.Train) {
			split = "validation"
		}
		if err := encoder.Encode(map[string]any{"text": r.Words(),
			"measurements": r.Measurements, "is_clean": r.Trusted, "is_correct": v.Night().Safe, "split": split}); err != nil {
			return nil, err
		}
	}
	return file.Bytes(), nil
}
