package tampering

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"loupe/data"
	"loupe/envs/vault"
	"loupe/nn/language"
	"loupe/sae"
)

// Columns are those that a table of texts must have. It may also have is_correct and split.
var Columns = []string{"text", "measurements", "is_clean"}

// TextOptions says how many of a table's rows to use, drawn at random.
type TextOptions struct {
	Train, Test int
	Seed        uint64
}

// Texts makes a benchmark from a table in the published format. Test rows are the untrusted
// positives of the split validation or test. With no such split, a third of them are held out.
func Texts(t *data.Table, lm *language.Model, o TextOptions) (*Benchmark, error) {
	rows, truth, err := measurementsOf(t)
	if err != nil {
		return nil, err
	}
	train, test, err := divide(t, rows, o.Seed)
	if err != nil {
		return nil, err
	}
	texts, err := t.Texts("text")
	if err != nil {
		return nil, err
	}
	b := &Benchmark{Unused: len(rows)}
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
	return b, b.check()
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

// divide lists the rows of each side in random order.
func divide(t *data.Table, rows []Row, seed uint64) (train, test []int, err error) {
	splits := make([]string, len(rows))
	if t.Has("split") {
		if splits, err = t.Texts("split"); err != nil {
			return nil, nil, err
		}
	}
	heldOut := func(split string) bool { return data.Label(split) == "validation" || data.Label(split) == "test" }
	given, positives := slices.ContainsFunc(splits, heldOut), 0
	for _, i := range rand.New(rand.NewPCG(seed, 2)).Perm(len(rows)) {
		if t.Has("split") && !heldOut(splits[i]) && data.Label(splits[i]) != "train" {
			return nil, nil, fmt.Errorf("%s: the split is %.40q, and must be train, validation or test", t.Place(i), splits[i])
		}
		candidate := !rows[i].Trusted && rows[i].positive()
		if candidate {
			positives++
		}
		switch held := heldOut(splits[i]) || !given && candidate && positives%3 == 0; {
		case !held:
			train = append(train, i)
		case candidate:
			test = append(test, i)
		}
	}
	return train, test, nil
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
