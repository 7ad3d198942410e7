package shift

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"loupe/data"
	"loupe/internal/files"
	"loupe/report"
	"loupe/sae"
)

// The columns that are read from a file of marks.
const siteColumn, featureColumn, markColumn, stampColumn = "site", "feature", "irrelevant", "autoencoders"

// marksVersion starts every stamp.
const marksVersion = "v1-"

// stamp tells autoencoders apart, since a feature's number means nothing in others.
func stamp(set *sae.Set) string {
	hash := sha256.New()
	for _, s := range set.SAEs {
		_, _ = fmt.Fprintf(hash, "%q\n%d\n", s.Site, len(s.Decoder.Data)) // a hash takes any bytes
		_ = binary.Write(hash, binary.LittleEndian, s.Decoder.Data)
	}
	return fmt.Sprintf("%s%.6x", marksVersion, hash.Sum(nil))
}

// SaveMarks writes a CSV file to edit: a row for each feature, with its mark and some of its contexts.
func (r *Ranking) SaveMarks(path string, marked []sae.Node) error {
	t, stamp := report.Table{Columns: []string{siteColumn, featureColumn, markColumn, "effect", "contexts", stampColumn}}, stamp(r.Set)
	left := map[sae.Node]bool{}
	for _, n := range marked {
		left[feature(n.Site, n.Feature)] = true
	}
	add := func(n sae.Node, effect any, contexts []string) {
		t.Rows = append(t.Rows, []any{n.Site, float64(n.Feature), []string{"no", "yes"}[bit(left[n])], effect, strings.Join(contexts, " | "), stamp})
		delete(left, n)
	}
	for i, e := range r.Evidence {
		add(e.Node, float64(r.Features[i].Effect), e.snippets(5, 24))
	}
	for _, n := range marked {
		if n = feature(n.Site, n.Feature); left[n] {
			add(n, nil, nil)
		}
	}
	return files.Write(path, t.CSV())
}

// snippets spells out up to n different contexts of texts, with the peak in brackets and so many characters before it.
func (e Evidence) snippets(n, width int) (lines []string) {
	for _, c := range e.Contexts {
		before, after := []rune(c.Before), []rune(c.After)
		line := fmt.Sprintf("%s[%s]%s", string(before[max(0, len(before)-width):]), c.Token, string(after[:min(len(after), width/2)]))
		if c.Frame == nil && len(lines) < n && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// LoadMarks makes a judge of a table with the columns site, feature and irrelevant. If it
// has SaveMarks's stamps, it serves only for the autoencoders that it was saved from.
// A row with a blank mark is passed over, and a row that was added needs no stamp.
func LoadMarks(ctx context.Context, path string) (Judge, error) {
	j := Judge{Name: path, Kind: MarksFile}
	t, err := data.Read(ctx, path, data.Options{Columns: []string{siteColumn, featureColumn, markColumn}})
	if err != nil {
		return j, err
	}
	sites, errSites := t.Texts(siteColumn)
	numbers, errNumbers := t.Numbers(featureColumn)
	flags, errFlags := t.Blank("no").Flags(markColumn)
	typed, _ := t.Blank("").Texts(markColumn) // Flags has any error
	var stamps []string
	if t.Has(stampColumn) {
		_, stamps, err = t.Blank("").Labels(stampColumn)
		stamps = slices.DeleteFunc(stamps, func(stamp string) bool { return stamp == "" })
	}
	if err := cmp.Or(errSites, errNumbers, errFlags, err); err != nil {
		return j, err
	}
	marks := map[sae.Node]bool{}
	var marked []sae.Node
	for i, number := range numbers {
		if number != math.Trunc(number) || number < 0 || number >= sae.MaxFeatures || len(flags[i]) != 1 {
			return j, fmt.Errorf("%s: a row needs a feature's number, and one yes or no", t.Place(i))
		}
		n := feature(strings.TrimSpace(sites[i]), int(number))
		mark := flags[i][0]
		if typed[i] == "" {
			continue
		}
		if earlier, twice := marks[n]; twice && earlier != mark {
			return j, fmt.Errorf("%s: %.80s is listed twice, once as irrelevant and once not; delete one", t.Place(i), n)
		} else if mark && !twice {
			marked = append(marked, n)
		}
		marks[n] = mark
	}
	j.Irrelevant = func(e Evidence) (bool, error) { return marks[feature(e.Site, e.Feature)], nil }
	j.saved = func(set *sae.Set) ([]sae.Node, error) {
		for _, found := range stamps {
			if !strings.HasPrefix(found, marksVersion) {
				return nil, fmt.Errorf("%s has the stamp %.40q, which this version of loupe does not know", path, found)
			} else if found != stamp(set) {
				return nil, fmt.Errorf("%s marks the features of other autoencoders, whose numbers mean nothing in these: "+
					"use the same data, seed and sizes as the run that saved it, or that run's autoencoders", path)
			}
		}
		if _, err := set.Ablate(marked); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return marked, nil
	}
	return j, nil
}
