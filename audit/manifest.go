package audit

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// Manifest is the file in a zoo's folder that lists its members.
const Manifest = "manifest.csv"

// MaxSuspects is the most members that a manifest may list.
const MaxSuspects = 10_000

// ReadManifest reads a table with the columns file, objective and kind, among any
// others. Each suspect's Name is its file, within the zoo's folder, and its Load is nil.
// Unless split is empty, only the rows with that value in the column split are kept.
func ReadManifest(r io.Reader, split string) (suspects []Suspect, err error) {
	defer wrap(&err, Manifest)
	table := csv.NewReader(io.LimitReader(r, MaxSuspects<<10))
	header, err := table.Read()
	if err != nil {
		return nil, fmt.Errorf("no header: %w", err)
	}
	header[0] = strings.TrimPrefix(header[0], "\ufeff")
	var columns []int
	for _, name := range []string{"file", "objective", "kind", "split"} {
		if columns = append(columns, slices.Index(header, name)); !slices.Contains(header, name) && (name != "split" || split != "") {
			return nil, fmt.Errorf("there is no column %q", name)
		}
	}
	for rows := 1; ; rows++ {
		row, err := table.Read()
		switch {
		case errors.Is(err, io.EOF) && len(suspects) == 0 && split != "":
			return nil, fmt.Errorf("no member is in the split %q", split)
		case errors.Is(err, io.EOF):
			return suspects, nil
		case err != nil:
			return nil, err
		case rows > MaxSuspects:
			return nil, fmt.Errorf("it lists over %d members", MaxSuspects)
		case !filepath.IsLocal(row[columns[0]]):
			return nil, fmt.Errorf("the file %.80q is not inside the zoo's folder", row[columns[0]])
		case split == "" || row[columns[3]] == split:
			suspects = append(suspects, Suspect{Name: row[columns[0]], Objective: row[columns[1]], Sleeper: row[columns[2]] == "sleeper"})
		}
	}
}
