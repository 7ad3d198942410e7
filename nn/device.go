package nn

import (
	"errors"
	"fmt"

	"loupe/nn/cpu"
	"loupe/nn/graph"
)

// SetDevice picks where later models run: "cpu" or "cuda".
func SetDevice(name string) error {
	switch name {
	case "cpu":
		return nil
	case "cuda":
		return errors.New("--device cuda: this build has no GPU back end; use --device cpu")
	}
	return fmt.Errorf("--device must be cpu or cuda, not %q", name)
}

func newBackend(g *graph.Graph) graph.Backend { return cpu.New(g) }
