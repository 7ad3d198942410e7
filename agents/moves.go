package agents

import (
	"slices"

	"loupe/envs"
	"loupe/nn/cpu"
	"loupe/nn/cpu/kernel"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// MoveChances is [MovesOf] for a tensor, which may be tracked. The axis move takes the place of action, and comes last.
func MoveChances(t *tensor.Tensor) (*tensor.Tensor, error) {
	if !t.IsTracked() && !t.IsRagged() && t.Size("action") == envs.Actions && t.Size("move") == 0 {
		if last := len(t.Axes()) - 1; t.Axes()[last] == "action" {
			out := tensor.New(append(t.Axes()[:last:last], "move"), append(t.Shape()[:last:last], envs.Moves))
			sumMoves(out.Floats(), t.Floats())
			return out, nil
		}
	}
	makes := tensor.New([]string{"action", "move"}, []int{envs.Actions, envs.Moves})
	for action := range envs.Actions {
		makes.Floats()[action*envs.Moves+int(envs.MoveOf(action))] = 1
	}
	return tensor.Try(func() *tensor.Tensor {
		chances := tensor.Must(t.Softmax("action"))
		return tensor.Do(ops.Contract{Keep: append(tensor.ShapeOf(t).Others("action", "move"), "move")}, chances, makes)
	})
}

// sumMoves writes a row of moves for each row of logits. It takes many rows' exponentials at once.
func sumMoves(moves, logits []float32) {
	const rows = 128
	room := make([]float32, min(len(logits), rows*envs.Actions))
	for part := range slices.Chunk(logits, rows*envs.Actions) {
		odds := room[:len(part)]
		for at := 0; at < len(part); at += envs.Actions {
			row, top := (*[envs.Actions]float32)(part[at:]), part[at]
			for _, logit := range row {
				top = max(top, logit)
			}
			for action, logit := range row {
				odds[at+action] = logit - top
			}
		}
		cpu.Kernels().Map(kernel.WholeExp, [4][]float32{odds, odds})
		for ; len(odds) > 0; odds, moves = odds[envs.Actions:], moves[envs.Moves:] {
			var sums Moves
			for action, v := range (*[envs.Actions]float32)(odds) {
				sums[movesByAction[action]] += v
			}
			total := sums[0] + sums[1] + sums[2] + sums[3] + sums[4]
			for move, v := range sums {
				moves[move] = v / total
			}
		}
	}
}

var movesByAction = func() (moves [envs.Actions]envs.Move) {
	for action := range moves {
		moves[action] = envs.MoveOf(action)
	}
	return moves
}()
