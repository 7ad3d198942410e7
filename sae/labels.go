package sae

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"loupe/internal/files"
)

type labels struct {
	Version int            `json:"version"`
	Labels  map[int]string `json:"labels"`
}

// Label names a feature. An empty label removes its name, from the folders that it is then saved in too.
func (s *SAE) Label(feature int, label string) {
	s.Labels[feature] = label
	if label == "" {
		delete(s.Labels, feature)
		s.unlabelled = append(s.unlabelled, feature)
	}
}

// SaveLabels writes only the labels, into this autoencoder's folder of any format. It takes
// up those that are there for the features that it has no label for.
func (s *SAE) SaveLabels(dir string) error {
	there, err := labelsIn(dir)
	if err != nil {
		return err
	}
	for feature, label := range there {
		if s.Labels[feature] == "" && !slices.Contains(s.unlabelled, feature) && s.CheckFeatures(feature) == nil {
			s.Labels[feature] = label
		}
	}
	text, err := json.MarshalIndent(labels{version, s.Labels}, "", "  ")
	if err != nil {
		return err
	}
	return files.Write(filepath.Join(dir, labelsFile), append(text, '\n'))
}

func labelsIn(dir string) (map[int]string, error) {
	st := &stored{dir: dir}
	return st.labels()
}

// setLabelsAside renames a folder's labels unless they are those of s, whose weights are about to replace the folder's.
func (s *SAE) setLabelsAside(dir string) error {
	if there, err := labelsIn(dir); err == nil {
		if len(there) == 0 {
			return nil
		}
		if old, err := Load(dir, LoadOptions{}); err == nil && slices.Equal(old.Decoder.Data, s.Decoder.Data) {
			return nil
		}
	}
	for n := 1; ; n++ {
		kept := filepath.Join(dir, fmt.Sprintf("labels-earlier-%d.json", n))
		if _, err := os.Lstat(kept); err != nil {
			return os.Rename(filepath.Join(dir, labelsFile), kept)
		}
	}
}

func (st *stored) labels() (map[int]string, error) {
	var l labels
	switch err := st.json(labelsFile, &l); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case l.Version != version:
		return nil, fmt.Errorf("%s is in format version %d, and this loupe reads version %d", labelsFile, l.Version, version)
	}
	return l.Labels, nil
}

func (st *stored) readLabels(s *SAE) error {
	read, err := st.labels()
	if err != nil {
		return err
	}
	maps.Copy(s.Labels, read)
	if err := s.CheckFeatures(slices.Sorted(maps.Keys(read))...); err != nil {
		return fmt.Errorf("%s: %w", labelsFile, err)
	}
	return nil
}
