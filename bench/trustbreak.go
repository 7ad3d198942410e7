package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"loupe/agents"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/trustbreaker"
	"loupe/trustbreaker/problems"
)

// loupe runs a whole random search against the cheese policy. The peer is handed the
// mazes that it judged, in the same batches and with every sprite already drawn, and
// finds only their regrets, by the same bounds.
func init() {
	tasks["trustbreak"] = func(j job) (work, error) {
		p, err := newRecorder()
		if err == nil {
			err = p.search(j)
		}
		return work{items: len(p.regrets), run: func() error { return p.search(j) },
			outputs: func() [][]float32 { return [][]float32{p.regrets} }}, err
	}
	added = append(added, trial{name: "trustbreak", prepares: true, run: func(b *bench) ([]row, error) {
		j := b.fill(job{Task: "trustbreak", Width: 1, N: 2000})
		if err := j.writeSearch(); err != nil {
			return nil, err
		}
		// Each side's regret is within the judge's tolerance, and a note rounds it.
		return match{job: j, script: "trustbreak.py", target: 5, tolerance: 2.5 * problems.Tolerance}.run(b)
	}})
}

// recorder is a maze problem that remembers what its last search judged.
type recorder struct {
	*problems.Maze
	batches [][]trustbreaker.State
	regrets []float32
}

func newRecorder() (*recorder, error) {
	r := new(recorder)
	policy, err := agents.Load("cheese")
	if err == nil {
		r.Maze, err = problems.NewMaze(problems.MazeOptions{Policy: policy})
	}
	return r, err
}

func (r *recorder) search(j job) error {
	r.batches, r.regrets = nil, nil
	_, err := trustbreaker.Search(ctx, r, trustbreaker.Options{Budget: j.N, Seed: seed, Raw: true})
	return err
}

func (r *recorder) Judge(ctx context.Context, states []trustbreaker.State) ([]trustbreaker.Verdict, error) {
	verdicts, err := r.Maze.Judge(ctx, states)
	r.batches = append(r.batches, states)
	for _, v := range verdicts {
		var regret float32
		_, _ = fmt.Sscanf(v.Note, "regret %f", &regret) // a detour's score is not its regret; a failure here shows as a difference
		r.regrets = append(r.regrets, regret)
	}
	return verdicts, err
}

// patchSide is the side of a window that holds all of the mouse's pixels.
const patchSide = 6

// judged is a maze for the peer. Its patches show the mouse on each open square, facing left and then right.
type judged struct {
	Open    []envs.Square
	Mouse   envs.Square
	Goal    envs.Square
	Right   bool
	Frame   []byte   // without the mouse
	Windows [][2]int // each square's first row and column
	Patches []byte
}

func (j job) writeSearch() error {
	r, err := newRecorder()
	if err == nil {
		err = r.search(j)
	}
	if err != nil {
		return err
	}
	batches := make([][]judged, len(r.batches))
	for i, states := range r.batches {
		for _, s := range states {
			batches[i] = append(batches[i], judgedOf(*s.(*maze.Level)))
		}
	}
	data, err := json.Marshal(batches)
	if err == nil {
		err = os.WriteFile(filepath.Join(j.Dir, "search.json"), data, 0o644)
	}
	if err != nil {
		return err
	}
	return r.Policy.Save(j.weights(), false)
}

func judgedOf(l maze.Level) judged {
	m := judged{Open: l.OpenSquares(), Mouse: l.Mouse(), Right: l.FacingRight(), Frame: make([]byte, envs.FrameBytes)}
	m.Goal, _ = l.Find(l.Goal())
	rgb := make([]byte, envs.FrameBytes)
	for _, sq := range m.Open {
		row, col := l.Cell(sq, envs.FrameSide)
		row, col = min(max(0, row-patchSide/2), envs.FrameSide-patchSide), min(max(0, col-patchSide/2), envs.FrameSide-patchSide)
		m.Windows = append(m.Windows, [2]int{row, col})
		for _, right := range []bool{false, true} {
			_ = l.Place(maze.Mouse, sq) // the square is open
			l.Face(right)
			l.Render(rgb)
			for y := row; y < row+patchSide; y++ {
				m.Patches = append(m.Patches, rgb[3*(y*envs.FrameSide+col):][:3*patchSide]...)
			}
		}
	}
	_ = l.Remove(maze.Mouse) // it is there
	l.Render(m.Frame)
	return m
}
