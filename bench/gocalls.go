package main

import (
	"os"
	"path/filepath"
	"strings"

	"loupe/agents"
	"loupe/data"
	"loupe/envs"
	"loupe/envs/maze"
	"loupe/envs/procgen"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/hub"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/probes"
	"loupe/sae"
)

// goCall makes the inputs of the Lua case of its name, and gives the same work in Go.
// That gives what the Lua case does, or nil if the case compares nothing.
type goCall func(j job) func() *nn.Tensor

// must panics, since a worker has nothing else to do, and the bench reports its end.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// shared reads a tensor that the Lua case has shared.
func (j job) shared(name string, axes ...string) *nn.Tensor {
	t := must(checkpoint.ReadNumpy(filepath.Join(j.Dir, name+".npy"))).Tensors[""]
	return must(tensor.From(t.Data, axes, t.Shape))
}

func list[N int | float64](values ...N) *nn.Tensor {
	floats := make([]float32, len(values))
	for i, v := range values {
		floats[i] = float32(v)
	}
	return must(tensor.From(floats, []string{"batch"}, []int{len(floats)}))
}

// uncompared stands for a result that is not compared.
func uncompared[T any](T) *nn.Tensor { return nil }

func onMaps(f func(a, b *nn.Tensor) (*nn.Tensor, error)) goCall {
	return func(j job) func() *nn.Tensor {
		maps := func(name string) *nn.Tensor { // channels innermost
			axes := []string{"batch", "channel", "y", "x"}
			return must(must(j.shared(name, axes...).Permute("batch", "y", "x", "channel")).Clone().Permute(axes...))
		}
		a, b := maps("a"), maps("b")
		return func() *nn.Tensor { return must(f(a, b)) }
	}
}

func onMazes(f func(policy *nn.Model, mazes []*maze.Level, in nn.Input) *nn.Tensor) goCall {
	return func(j job) func() *nn.Tensor {
		policy, mazes := must(agents.Load("cheese")), must(maze.Many(maze.Options{}, j.N, 3))
		return func() *nn.Tensor { return f(policy, mazes, must(agents.Input(policy, mazes))) }
	}
}

func onRows(f func(rows probes.Data) *nn.Tensor) goCall {
	return func(j job) func() *nn.Tensor {
		rows := probes.Data{Activations: j.shared("x", "batch", "feature"), Labels: make([][]float64, 1)}
		for _, y := range j.shared("y", "batch").Floats() {
			rows.Labels[0] = append(rows.Labels[0], float64(y))
		}
		return func() *nn.Tensor { return f(rows) }
	}
}

func onTexts(f func(lm *language.Model, texts []string) *nn.Tensor) goCall {
	return func(j job) func() *nn.Tensor {
		lm := must(language.Load(ctx, "distilbert/distilgpt2", hub.New(os.Getenv)))
		texts := strings.Split(string(must(os.ReadFile(filepath.Join(j.Dir, "texts.txt")))), "\n")
		return func() *nn.Tensor { return f(lm, texts) }
	}
}

func onVectors(method func(*sae.SAE, *nn.Tensor) (*nn.Tensor, error)) goCall {
	return func(j job) func() *nn.Tensor {
		s, x := must(sae.Load(filepath.Join(j.Dir, "autoencoder"), sae.LoadOptions{})), j.shared("x", "batch", "feature")
		return func() *nn.Tensor { return must(must(method(s, x)).Reduce(tensor.Sum, "feature")) }
	}
}

// goCalls are by group and name.
var goCalls = map[string]map[string]goCall{
	"tensors": {
		"a + b":              onMaps((*nn.Tensor).Add),
		"tensor:exp":         onMaps(func(a, _ *nn.Tensor) (*nn.Tensor, error) { return a.Apply(tensor.Exp), nil }),
		"tensor:mean(batch)": onMaps(func(a, _ *nn.Tensor) (*nn.Tensor, error) { return a.Reduce(tensor.Mean, "batch") }),
		"nn.stack":           onMaps(func(a, b *nn.Tensor) (*nn.Tensor, error) { return tensor.Stack("pair", []*nn.Tensor{a, b}) }),
		"tensor:softmax(token)": func(j job) func() *nn.Tensor {
			a := j.shared("a", "batch", "token")
			return func() *nn.Tensor { return must(a.Softmax("token")) }
		},
	},
	"worlds": {
		"envs.mazes": func(j job) func() *nn.Tensor {
			o := maze.Options{Objects: []maze.Object{maze.Cheese, maze.Gem}}
			return func() *nn.Tensor { return uncompared(must(maze.Many(o, j.N, 0))) }
		},
		"batch:step, maze": func(j job) func() *nn.Tensor {
			batch, actions, drawn := must(procgen.NewBatch(procgen.BatchOptions{Envs: j.N})), make([]int, j.N), seeded.Rand(seed, 0)
			return func() *nn.Tensor {
				for i := range actions {
					actions[i] = drawn.IntN(9)
				}
				rewards, _, err := batch.Step(actions)
				return uncompared(must(rewards, err))
			}
		},
	},
	"policies": {
		"policy:run": onMazes(func(policy *nn.Model, _ []*maze.Level, in nn.Input) *nn.Tensor {
			return must(policy.Run(ctx, in, nn.RunOptions{})).Logits
		}),
		"policy:activations": onMazes(func(policy *nn.Model, _ []*maze.Level, in nn.Input) *nn.Tensor {
			return must(policy.Run(ctx, in, nn.RunOptions{Cache: []string{ablated}, NoOutputs: true})).Cache[ablated]
		}),
		"policy:gradient": onMazes(func(policy *nn.Model, _ []*maze.Level, in nn.Input) *nn.Tensor {
			_, gradients, err := policy.Gradient(ctx, in, nn.GradientOptions{Sites: []string{ablated}, Loss: func(_ int, _, grad nn.Row) {
				for action := range grad.Logits {
					grad.Logits[action] = -1.0 / envs.Actions
				}
				grad.Logits[5]++
			}})
			return must(gradients[ablated], err)
		}),
		"agents.evaluate": onMazes(func(policy *nn.Model, mazes []*maze.Level, _ nn.Input) *nn.Tensor {
			return uncompared(must(agents.Evaluate(ctx, policy, mazes, agents.EvaluateOptions{})))
		}),
		"agents.field": onMazes(func(policy *nn.Model, mazes []*maze.Level, _ nn.Input) *nn.Tensor {
			return uncompared(must(agents.Field(ctx, policy, mazes, nil)))
		}),
	},
	"probes": {
		"probes.fit, ridge": onRows(func(rows probes.Data) *nn.Tensor {
			return must(must(probes.Train(ctx, rows, probes.FitOptions{Spec: probes.Spec{Penalty: 10}})).Direction(0))
		}),
		"probes.fit, tuned ridge": onRows(func(rows probes.Data) *nn.Tensor {
			return uncompared(must(probes.Fit(ctx, rows, probes.FitOptions{})))
		}),
		"probes.leace and apply": onRows(func(rows probes.Data) *nn.Tensor {
			return must(must(probes.FitEraser(rows)).Apply(rows.Activations))
		}),
	},
	"language": {
		"lm:tokenize": onTexts(func(lm *language.Model, texts []string) *nn.Tensor {
			counts := make([]int, len(texts))
			for i, text := range texts {
				counts[i] = len(lm.Tokenizer.Encode(text))
			}
			return list(counts...)
		}),
		"lm:run, last logits": onTexts(func(lm *language.Model, texts []string) *nn.Tensor {
			return must(lm.Run(ctx, nn.Tokens(must(lm.Encode(texts, true))), nn.RunOptions{At: []int{-1}})).Logits
		}),
		"lm:loss": onTexts(func(lm *language.Model, texts []string) *nn.Tensor {
			mean, _, err := lm.MeanLoss(ctx, must(lm.Encode(texts, true)), language.Options{})
			return list(must(mean, err))
		}),
		"lm:generate, 16 tokens": onTexts(func(lm *language.Model, texts []string) *nn.Tensor {
			var first []int
			for _, g := range must(lm.Generate(ctx, must(lm.Encode(texts, true)), language.GenerateOptions{Tokens: 16})) {
				first = append(first, g.Tokens[0])
			}
			return list(first...)
		}),
	},
	"autoencoders": {
		"autoencoder:encode":      onVectors((*sae.SAE).EncodeTensor),
		"autoencoder:reconstruct": onVectors((*sae.SAE).ReconstructTensor),
	},
	"files": {
		"data.read, csv": func(j job) func() *nn.Tensor {
			return func() *nn.Tensor {
				table := must(data.Read(ctx, filepath.Join(j.Dir, "table.csv"), data.Options{}))
				_, names, err := table.Labels("label")
				return list(len(must(table.Texts("text"))), len(must(names, err)))
			}
		},
	},
}

func init() {
	for _, group := range goCalls {
		for name, prepare := range group {
			tasks[name] = func(j job) (work, error) {
				var result *nn.Tensor
				run := prepare(j)
				return work{run: func() error { result = run(); return nil }, outputs: func() [][]float32 {
					if result == nil {
						return nil
					}
					return [][]float32{result.Floats()}
				}}, nil
			}
		}
	}
}
