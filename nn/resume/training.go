package resume

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"loupe/nn"
)

// ErrDamaged is for a state that was read, and does not fit its run.
var ErrDamaged = errors.New("its state is damaged")

// Weights names a model's weights, without a copy.
func Weights(m *nn.Model) Arrays {
	arrays := Arrays{}
	for _, p := range m.Params() {
		arrays[p.Name] = p.Data
	}
	return arrays
}

// Training is the file that keeps a model's weights and its optimiser's moments, with
// the rest of a run's state. Path and Run are as for Save.
type Training struct {
	Path, Run string
	Model     *nn.Model
	Optimiser *nn.Optimiser
}

func (t Training) arrays(moments nn.OptimiserState, more Arrays) Arrays {
	arrays := Weights(t.Model)
	for _, p := range t.Model.Params() {
		arrays["mean/"+p.Name], arrays["square/"+p.Name] = moments.Mean[p.ID], moments.Square[p.ID]
	}
	maps.Copy(arrays, more)
	return arrays
}

// Save writes the file. The state must tell how many steps the optimiser has made.
func (t Training) Save(state any, more Arrays) error {
	moments, err := t.Optimiser.State()
	if err != nil {
		return err
	}
	return Save(t.Path, t.Run, state, t.arrays(moments, more))
}

// Restore takes up the file, if there is one, and otherwise makes its folder. Once state and more are
// filled, accept checks them and gives the optimiser's steps. The model changes only after that.
func (t Training) Restore(state any, more Arrays, accept func() (steps int, err error)) (found bool, err error) {
	if err := os.MkdirAll(filepath.Dir(t.Path), 0o777); err != nil {
		return false, fmt.Errorf("cannot make the folder to resume from: %w", err)
	}
	moments := nn.OptimiserState{Mean: t.Model.NewGradients(), Square: t.Model.NewGradients()}
	arrays := t.arrays(moments, more)
	for _, p := range t.Model.Params() {
		arrays[p.Name] = make([]float32, len(p.Data))
	}
	if found, err := Load(t.Path, t.Run, state, arrays); !found {
		return false, err
	}
	if moments.Steps, err = accept(); err != nil {
		return false, fmt.Errorf("cannot resume from %s: %w; delete it to start afresh", t.Path, err)
	}
	if err := t.Optimiser.Restore(moments); err != nil {
		return false, err
	}
	t.Model.Update(func(params []*nn.Param) {
		for _, p := range params {
			copy(p.Data, arrays[p.Name])
		}
	})
	return true, nil
}
