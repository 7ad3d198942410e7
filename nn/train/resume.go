package train

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"

	"loupe/nn/resume"
)

func (l *Loop[C]) save(m Method[C], file *resume.Training) error {
	if file == nil {
		return nil
	}
	l.Steps, l.Game, l.Mode, l.Theme = l.Optimiser.Steps(), l.Model.Game, l.Model.Mode, l.Model.Theme
	return file.Save(m.State())
}

// restore takes up the run's saved state, if there is one. The file is nil if nothing is to be saved.
func (l *Loop[C]) restore(ctx context.Context, m Method[C]) (*resume.Training, error) {
	if l.Resume == "" {
		return nil, nil
	}
	run, err := m.Describe(ctx)
	if err != nil {
		return nil, err
	}
	hash := sha256.Sum256([]byte(run))
	name := cmp.Or(l.File, fmt.Sprintf("%s-%x.state", l.Name, hash[:8]))
	file := &resume.Training{Path: filepath.Join(l.Resume, name), Run: run, Model: l.Model, Optimiser: l.Optimiser}
	state, more := m.State()
	found, err := file.Restore(state, more, func() (int, error) {
		if err := m.Restored(); err != nil {
			return 0, err
		} else if l.Done < 1 || l.Done > l.Total {
			return 0, resume.ErrDamaged
		}
		return l.Steps, nil
	})
	if found {
		l.Model.Game, l.Model.Mode, l.Model.Theme = l.Game, l.Mode, l.Theme
	}
	return file, err
}
