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
	"loupe/stats"
)

type labels struct {
	Version int            `json:"version"`
	Labels  map[int]string `json:"labels"`
	Sources map[int]Source `json:"model_labelled,omitempty"`
}

// Source describes a label that is model-labelled.
type Source struct {
	By string `json:"by"`
	// Score is how well it picks the feature's held-out contexts, as an AUROC, and Shuffled that of another feature's label. Either may be unknown.
	Score    *stats.Estimate `json:"score,omitempty"`
	Shuffled *stats.Estimate `json:"shuffled,omitempty"`
}

func (s Source) String() string {
	if s.Score == nil || s.Shuffled == nil {
		return fmt.Sprintf("Model-labelled by %s, and not scored", s.By)
	}
	return fmt.Sprintf("Model-labelled by %s. It picks held-out contexts with AUROC %s, and a shuffled label with %s", s.By, s.Score.Brief(), s.Shuffled.Brief())
}

// Suggest gives a feature a model's label, unless a person has named it. It reports whether it did.
func (s *SAE) Suggest(feature int, label string, source Source) bool {
	if _, suggested := s.Sources[feature]; label == "" || s.Labels[feature] != "" && !suggested {
		return false
	}
	s.Labels[feature], s.Sources[feature] = label, source
	return true
}

// Label names a feature. An empty label removes its name, from the folders that it is then saved in too.
func (s *SAE) Label(feature int, label string) {
	s.Labels[feature] = label
	delete(s.Sources, feature)
	if label == "" {
		delete(s.Labels, feature)
		s.unlabelled = append(s.unlabelled, feature)
	}
}

// SaveLabels writes only the labels, into this autoencoder's folder of any format. It takes
// up those that are there for the features that it has no label for, and a person's in place of a model's.
func (s *SAE) SaveLabels(dir string) error {
	there, err := labelsIn(dir)
	if err != nil {
		return err
	}
	for feature, label := range there.Labels {
		_, ours := s.Sources[feature]
		source, theirs := there.Sources[feature]
		if s.Labels[feature] != "" && (!ours || theirs) || slices.Contains(s.unlabelled, feature) || s.CheckFeatures(feature) != nil {
			continue
		} else if s.Label(feature, label); theirs {
			s.Sources[feature] = source
		}
	}
	text, err := json.MarshalIndent(labels{version, s.Labels, s.Sources}, "", "  ")
	if err != nil {
		return err
	}
	return files.Write(filepath.Join(dir, labelsFile), append(text, '\n'))
}

func labelsIn(dir string) (labels, error) {
	st := &stored{dir: dir}
	return st.labels()
}

// setLabelsAside renames a folder's labels unless they are those of s, whose weights are about to replace the folder's.
func (s *SAE) setLabelsAside(dir string) error {
	if there, err := labelsIn(dir); err == nil {
		if len(there.Labels) == 0 {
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

func (st *stored) labels() (l labels, _ error) {
	switch err := st.json(labelsFile, &l); {
	case errors.Is(err, fs.ErrNotExist):
		return l, nil
	case err != nil:
		return l, err
	case l.Version != version:
		return l, fmt.Errorf("%s is in format version %d, and this loupe reads version %d", labelsFile, l.Version, version)
	}
	return l, nil
}

func (st *stored) readLabels(s *SAE) error {
	read, err := st.labels()
	if err != nil {
		return err
	}
	maps.Copy(s.Labels, read.Labels)
	maps.Copy(s.Sources, read.Sources)
	if err := s.CheckFeatures(slices.Sorted(maps.Keys(read.Labels))...); err != nil {
		return fmt.Errorf("%s: %w", labelsFile, err)
	}
	return nil
}
