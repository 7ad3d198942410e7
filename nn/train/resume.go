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
	if now, known := l.depends(); !known || now != l.depended {
		return nil
	}
	l.Steps, l.Game, l.Mode, l.Theme = l.Optimiser.Steps(), l.Model.Game, l.Model.Mode, l.Model.Theme
	return file.Save(m.(Resumable).State())
}

// restore takes up the run's saved state, if there is one. The file is nil if nothing is to be saved.
func (l *Loop[C]) restore(ctx context.Context, method Method[C]) (*resume.Training, error) {
	m, resumable := method.(Resumable)
	if l.Resume == "" || !resumable {
		return nil, nil
	}
	var known bool
	if l.depended, known = l.depends(); !known {
		return nil, nil
	}
	run, err := m.Describe(ctx)
	if err != nil {
		return nil, err
	}
	if l.depended != "" {
		run += "; depending on " + l.depended
	}
	file := &resume.Training{Model: l.Model, Optimiser: l.Optimiser}
	file.Path, file.Run = resume.Find(l.Model, run, l.path)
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

func (l *Loop[C]) depends() (digest string, known bool) {
	if l.Depends == nil {
		return "", true
	}
	digest, err := l.Depends()
	return digest, err == nil
}

func (l *Loop[C]) path(run string) string {
	hash := sha256.Sum256([]byte(run))
	return filepath.Join(l.Resume, cmp.Or(l.File, fmt.Sprintf("%s-%x.state", l.Name, hash[:8])))
}
