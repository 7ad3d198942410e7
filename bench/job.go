package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"loupe/envs"
	"loupe/envs/maze"
	"loupe/internal/seeded"
	"loupe/nn"
)

// seed makes the weights, the mazes and the actions, on every side.
const seed = 1

// job is what a worker is asked to make ready.
type job struct {
	Task    string `json:"task"`
	N       int    `json:"n"`     // mazes, or steps of each environment
	Batch   int    `json:"batch"` // 0 lets the peer choose
	Width   int    `json:"width"`
	Threads int    `json:"threads"`
	Dir     string `json:"dir"`    // holds the inputs
	Cache   string `json:"cache"`  // outlives the run
	Assets  string `json:"assets"` // Procgen's sprites
	Engine  string `json:"engine"` // if set, the only one that the peer may use
	Quick   bool   `json:"quick"`
	Prepare bool   `json:"prepare"`
	// Options holds whatever else the two sides of a task need.
	Options map[string]any `json:"options"`
}

func (j job) weights() string { return filepath.Join(j.Dir, "weights.safetensors") }

// precision is loupe's, or "" for the default.
func (j job) precision() nn.Precision {
	name, _ := j.Options["precision"].(string)
	return nn.Precision(name)
}

func (j job) mazes() ([]*maze.Level, error) { return maze.Many(maze.Options{}, j.N, seed) }

// writeWeights saves a random policy. Unlike a fresh one, it has biases and
// logits far from 0, so that comparing outputs tests every part.
func (j job) writeWeights() error {
	m, err := nn.Impala(j.Width, seed)
	if err != nil {
		return err
	}
	rng := seeded.Rand(seed, 0)
	m.Update(func(params []*nn.Param) {
		for _, p := range params {
			for i := range p.Data {
				if strings.HasSuffix(p.Name, ".bias") {
					p.Data[i] = (rng.Float32() - 0.5) / 10
				} else if p.Name == "fc_policy.weight" {
					p.Data[i] *= 100
				}
			}
		}
	})
	m.Theme = envs.OwnSprites
	return m.Save(j.weights(), false)
}

// writeFrames draws the job's frames for the peer, which is not timed on them.
func (j job) writeFrames() error {
	levels, err := j.mazes()
	if err != nil {
		return err
	}
	if j.Task == "field" {
		var placed []*maze.Level
		for _, l := range levels {
			for _, sq := range l.OpenSquares() {
				moved := l.Clone()
				if err := moved.Place(maze.Mouse, sq); err != nil {
					return err
				}
				moved.Face(l.FacingRight())
				placed = append(placed, moved)
			}
		}
		levels = placed
	}
	return writeFrames(j.Dir, levels)
}

func writeFrames(dir string, levels []*maze.Level) error {
	f, err := os.Create(filepath.Join(dir, "frames"))
	if err != nil {
		return err
	}
	defer f.Close()
	rgb := make([]byte, envs.FrameBytes)
	for _, l := range levels {
		l.Render(rgb)
		if _, err := f.Write(rgb); err != nil {
			return err
		}
	}
	return f.Close()
}

// actions gives a random action for each step, then environment.
func (j job) actions() []byte {
	rng, actions := seeded.Rand(seed, 0), make([]byte, j.N*j.Batch)
	for i := range actions {
		actions[i] = byte(rng.IntN(envs.Actions))
	}
	return actions
}

// ctx is never cancelled: an interrupt ends the bench and its workers alike.
var ctx = context.Background()
