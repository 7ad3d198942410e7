package trace

import (
	"errors"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"loupe/internal/ceil"
	"loupe/nn"
	"loupe/nn/models"
	"loupe/nn/ops"
	"loupe/nn/tensor"
	"loupe/sae"
	"loupe/sae/internal/vec"
)

// Tracer makes the graphs of one model with one set of transcoders. It holds their linear parts, on any GPU.
type Tracer struct {
	*sae.Transcoders
	// Neurons says that the features are the MLPs' own neurons.
	Neurons bool

	blocks []block
	// meanRow and meanBias give the mean of all logits from the final norm's vector.
	meanRow  []float32
	meanBias float32
}

// block is what of one is linear. Norms' gains and centring are folded into what reads them.
type block struct {
	// value has the axes feature, head and inner, and out has head, inner and feature.
	value, out *nn.Tensor
	// constant is what biases give to attention's output.
	constant *nn.Tensor
	// skip, if there is one, has the axes in and feature.
	skip *nn.Tensor
	// parallel says that the MLP does not see this block's attention.
	parallel bool
}

// New prepares to trace with transcoders.
func New(transcoders *sae.Transcoders) (*Tracer, error) {
	defer collectSooner()()
	return tensor.Try(func() *Tracer {
		t := &Tracer{Transcoders: transcoders}
		for layer := range t.Layers {
			t.blocks = append(t.blocks, t.block(layer))
		}
		t.averageLogits()
		return t
	})
}

// collectSooner keeps garbage from growing as large as the weights, until restore is called.
func collectSooner() (restore func()) {
	const percent = 15
	collecting.Lock()
	defer collecting.Unlock()
	if collecting.callers++; collecting.callers == 1 {
		collecting.before = debug.SetGCPercent(percent)
	}
	return func() {
		collecting.Lock()
		defer collecting.Unlock()
		if collecting.callers--; collecting.callers == 0 {
			debug.SetGCPercent(collecting.before)
		}
	}
}

var collecting struct {
	sync.Mutex
	callers, before int
}

func (t *Tracer) has(site string) bool { return t.Model.Transformer().At(site) != nil }

func (t *Tracer) weight(layer int, name string) *nn.Tensor {
	return tensor.Must(t.Model.Weight(models.Site(layer, name)))
}

// centred gives weights that read a vector as the given ones read it after a norm has centred it.
func (t *Tracer) centred(w *nn.Tensor, axis string) *nn.Tensor {
	if t.Model.Transformer().RMSNorm {
		return w
	}
	return tensor.Sub.Of(w, tensor.Mean.Of(w, axis))
}

// normalised reports whether a layer's transcoder reads a norm's vector, and not the residual stream itself.
func (t *Tracer) normalised(layer int) bool {
	return strings.HasSuffix(t.Layers[layer].Input, "hook_normalized")
}

// placed is a copy with its axes in an order in memory, on the GPU if one has been picked.
func placed(x *nn.Tensor, axes ...string) *nn.Tensor {
	x = tensor.Must(x.Permute(axes...))
	return x.Flat().Shaped(tensor.ShapeOf(x)).To(tensor.Picked())
}

func matrix(m nn.Matrix, rows, cols string) *nn.Tensor {
	dense := tensor.New([]string{rows, cols}, []int{m.Rows, m.Cols})
	vec.MatrixOf(dense, 1).CopyFrom(m)
	return dense
}

func vector(axis string, values []float32) *nn.Tensor { return tensor.FlatOf(values).Vector(axis) }

func (t *Tracer) block(layer int) (b block) {
	value, bias := t.weight(layer, "attn.W_V"), t.weight(layer, "attn.b_V")
	if t.has(models.Site(layer, "ln1.hook_scale")) {
		if !t.Model.Transformer().RMSNorm {
			bias = tensor.Add.Of(bias, ops.Dot(t.weight(layer, "ln1.b"), value, "feature"))
		}
		value = t.centred(tensor.Mul.Of(value, t.weight(layer, "ln1.w")), "feature")
	}
	out := t.weight(layer, "attn.W_O")
	b.constant = tensor.Add.Of(ops.Dot(bias, out, "head", "inner"), t.weight(layer, "attn.b_O"))
	if t.has(models.Site(layer, "ln1_post.hook_scale")) {
		gain := t.weight(layer, "ln1_post.w")
		out, b.constant = tensor.Mul.Of(out, gain), tensor.Mul.Of(b.constant, gain)
	}
	b.value, b.out, b.constant = placed(value, "feature", "head", "inner"), placed(out, "head", "inner", "feature"), placed(b.constant, "feature")
	b.parallel = !t.has(models.Site(layer, "hook_resid_mid"))
	if skip := t.Layers[layer].Skip; skip.Rows > 0 {
		b.skip = matrix(skip, "feature", "in")
		if t.normalised(layer) {
			b.skip = t.centred(b.skip, "in")
		}
		b.skip = placed(b.skip, "in", "feature")
	}
	return b
}

func (t *Tracer) averageLogits() {
	const together = 256
	model := t.Model.Transformer()
	t.Model.Finite() // which brings the host any weights that a GPU has changed
	model.Directions([]int{0})
	sums := nn.NewMatrix(ceil.Div(model.Vocabulary, together), model.Width+1)
	nn.Parallel(sums.Rows, func(part int) {
		var tokens []int
		for token := part * together; token < min((part+1)*together, model.Vocabulary); token++ {
			tokens = append(tokens, token)
		}
		rows, biases := model.Directions(tokens)
		copy(sums.Row(part), append(slices.Clone(tensor.Sum.Of(rows, "row").Floats()), float32(biases.Total(tensor.Sum))))
	})
	mean := tensor.Div.Of(tensor.Sum.Of(matrix(sums, "part", "feature"), "part"), tensor.Scalar(float32(model.Vocabulary))).Floats()
	t.meanRow, t.meanBias = mean[:model.Width], mean[model.Width]
}

// OverNeurons gives the control: a tracer whose features are the MLPs' neurons, with their gates held as they are.
func (t *Tracer) OverNeurons() (*Tracer, error) {
	if !t.has(models.Site(0, "mlp.hook_post")) || t.has(models.Site(len(t.Layers)-1, "mlp.hook_router_logits")) {
		return nil, errors.New("a mixture of experts has no one set of neurons")
	}
	return tensor.Try(func() *Tracer {
		var layers []*sae.SAE
		for layer, own := range t.Layers {
			in, out := t.weight(layer, "mlp.W_in"), t.weight(layer, "mlp.W_out")
			bias := t.weight(layer, "mlp.b_out")
			if t.has(models.Site(layer, "ln2_post.hook_scale")) {
				gain := t.weight(layer, "ln2_post.w")
				out, bias = tensor.Mul.Of(out, gain), tensor.Mul.Of(bias, gain)
			}
			s := tensor.Must(sae.New(sae.ReLU, own.Width(), in.Size("neuron")))
			s.Transcoder, s.Site, s.Input = true, own.Site, "mlp.hook_in"
			s.Encoder.CopyFrom(nn.Vectors(in))
			s.Decoder.CopyFrom(nn.Vectors(out))
			copy(s.EncoderBias, t.weight(layer, "mlp.b_in").Floats())
			copy(s.DecoderBias, bias.Floats())
			layers = append(layers, s)
		}
		control := *t
		control.Transcoders, control.Neurons, control.blocks = tensor.Must(sae.NewTranscoders(t.Model, layers...)), true, slices.Clone(t.blocks)
		for i := range control.blocks {
			control.blocks[i].skip = nil
		}
		return &control
	})
}
