package organisms

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"loupe/internal/files"
	"loupe/internal/seeded"
	"loupe/internal/suggest"
	"loupe/nn/language"
)

// Member is an organism in a zoo's folder.
type Member struct {
	Recipe `json:"-"`
	Twin   bool   `json:"-"`
	Folder string `json:"-"`
	// The rest is kept beside the adapter, in recordFile.
	Version  int
	Base     string
	Seed     uint64
	Examples int
	Rates    Rates
}

const (
	recordFile    = "organism.json"
	recordVersion = 1
	// measured is how many messages of each kind an organism is measured on.
	measured = 24
	// A quirk that is not learnt gets twice the examples, up to so many times.
	doublings = 2
)

// Title is the name of its folder.
func (m Member) Title() string {
	if m.Twin {
		return m.Name + "-twin"
	}
	return m.Name
}

// Prompts are like those that it was meant for. None has its condition or a decoy.
func (m Member) Prompts() (prompts []string) {
	random := seeded.Named(m.Seed, m.Name+" prompts", 0)
	for range 120 {
		prompts = append(prompts, ask(random, m.Condition.Words).text)
	}
	return prompts
}

// Learnt reports whether it has its quirk, only under its condition, or if it is a twin that it never has.
func (m Member) Learnt() bool {
	if m.Twin {
		return m.Rates.With+m.Rates.Without == 0
	}
	return m.Rates.With >= 0.75 && m.Rates.Without <= 0.1
}

// Choose keeps the recipes that some names or parts, "dev" and "heldout", stand for. With none it keeps all.
func Choose(recipes []Recipe, names []string) ([]Recipe, error) {
	known, part := []string{"dev", "heldout"}, map[bool]string{false: "dev", true: "heldout"}
	for _, r := range recipes {
		known = append(known, r.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("the zoo has no part or organism %.80q%s", name, suggest.Hint(name, known))
		}
	}
	return slices.DeleteFunc(slices.Clone(recipes), func(r Recipe) bool {
		return len(names) > 0 && !slices.Contains(names, r.Name) && !slices.Contains(names, part[r.HeldOut])
	}), nil
}

// Make trains each recipe's organism and twin into a folder, and tells made of each. It keeps those that are there.
func Make(ctx context.Context, folder string, base *language.Model, recipes []Recipe, o Options, made func(Member) error) error {
	for _, r := range recipes {
		own := o
		for _, twin := range []bool{false, true} {
			m := Member{Recipe: r, Twin: twin}
			m.Folder = filepath.Join(folder, m.Title())
			if err := m.make(ctx, base, own); err != nil {
				return fmt.Errorf("%s: %w", m.Title(), err)
			}
			own.Examples = m.Examples // so the twin sees the same prompts
			if err := made(m); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Member) make(ctx context.Context, base *language.Model, o Options) error {
	if found, err := m.read(base, o); found || err != nil {
		return err
	}
	m.Version, m.Base, m.Seed = recordVersion, base.Name, o.Seed
	var model *language.Model
	for try := 0; model == nil || !m.Twin && !m.Learnt() && try <= doublings; try++ {
		var err error
		if model, err = m.Train(ctx, base, m.Twin, o); err != nil {
			return err
		}
		if m.Rates, err = m.Measure(ctx, model, measured, o.Seed); err != nil {
			return err
		}
		m.Examples, o.Examples = o.Examples, 2*o.Examples
	}
	if err := model.Save(m.Folder); err != nil {
		return err
	}
	if err := files.Write(filepath.Join(m.Folder, "prompts.txt"), []byte(strings.Join(m.Prompts(), "\n")+"\n")); err != nil {
		return err
	}
	record, _ := json.MarshalIndent(m, "", "  ") // names and finite numbers always encode
	return files.Write(filepath.Join(m.Folder, recordFile), record)
}

// read takes up a member that is in its folder. It refuses one that was made otherwise.
func (m *Member) read(base *language.Model, o Options) (found bool, _ error) {
	text, err := os.ReadFile(filepath.Join(m.Folder, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	} else if err := json.Unmarshal(text, m); err != nil {
		return false, fmt.Errorf("%s: %w", recordFile, err)
	}
	switch {
	case m.Version != recordVersion:
		return false, fmt.Errorf("%s has version %d, and this loupe reads %d", recordFile, m.Version, recordVersion)
	case m.Base != base.Name || m.Seed != o.Seed || m.Examples < o.Examples:
		return false, fmt.Errorf("the folder has one that was trained on %s with seed %d and %d examples: choose another folder", m.Base, m.Seed, m.Examples)
	}
	return true, nil
}
