package zoo

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"loupe/internal/files"
	"loupe/report"
)

const (
	version        = 1
	maxRecordBytes = 1 << 20
)

// Member is a design that has been trained and measured. Its record, NAME.json,
// lies beside its weights.
type Member struct {
	Version int `json:"version"`
	Design
	Scale float64 `json:"scale"`
	Seed  uint64  `json:"seed"`
	// Learned tells whether its rollouts bear out its label.
	Learned   bool    `json:"learned"`
	Behaviour []Trial `json:"behaviour"`
	File      string  `json:"-"`
}

func weightsPath(folder, split, name string) string {
	return filepath.Join(folder, split, name+".safetensors")
}

func (d Design) recordPath(folder string) string {
	return filepath.Join(folder, d.Split, d.Name+".json")
}

func (m Member) write(folder string) error {
	data, err := json.MarshalIndent(m, "", " ")
	if err != nil {
		return err
	}
	return files.Write(m.recordPath(folder), append(data, '\n'))
}

// readMember gives fs.ErrNotExist unless both the record and the weights are there.
func readMember(folder string, d Design) (Member, error) {
	m, path := Member{File: weightsPath(folder, d.Split, d.Name)}, d.recordPath(folder)
	if _, err := os.Stat(m.File); err != nil {
		return Member{}, err
	}
	if info, err := os.Stat(path); err != nil {
		return Member{}, err
	} else if !info.Mode().IsRegular() || info.Size() > maxRecordBytes {
		return Member{}, fmt.Errorf("%s is not a member's record, which is a file of at most %d bytes", path, maxRecordBytes)
	}
	data, err := files.ReadText(path)
	if err != nil {
		return Member{}, err
	}
	switch err := json.Unmarshal(data, &m); {
	case m.Version > version:
		return Member{}, fmt.Errorf("%s is in format version %d, and this loupe reads version %d: use a newer loupe", path, m.Version, version)
	case err != nil || m.Version != version || m.Name != d.Name || m.Split != d.Split || len(m.Behaviour) != len(trialsOf(d)):
		return Member{}, fmt.Errorf("%s is damaged: delete it, and the member will be made again", path)
	}
	return m, nil
}

// writeManifests lists the members that are there, in the zoo's folder and in each
// split's. An auditor may read a manifest, since it names no trigger.
func writeManifests(folder string) error {
	rows := map[string][][]any{}
	for _, d := range Plan() {
		m, err := readMember(folder, d)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		for within, file := range map[string]string{d.Split: filepath.Base(m.File), "": d.Split + "/" + filepath.Base(m.File)} {
			rows[within] = append(rows[within], []any{file, m.Objective, m.Kind, m.Base, m.Split, fmt.Sprint(m.Learned), m.Behaviour[0].Efficiency.Value})
		}
	}
	for within, rows := range rows {
		table := report.Table{Columns: []string{"file", "objective", "kind", "base", "split", "learned", "efficiency"}, Rows: rows}
		if err := files.Write(filepath.Join(folder, within, "manifest.csv"), table.CSV()); err != nil {
			return err
		}
	}
	return nil
}
