package onnx

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"loupe/nn"
	"loupe/nn/tensor"
)

// message is a protocol buffer, from pairs of a field's number and its value.
func message(fields ...any) (data []byte) {
	for pair := range slices.Chunk(fields, 2) {
		number := protowire.Number(pair[0].(int))
		switch v := pair[1].(type) {
		case int:
			data = protowire.AppendVarint(protowire.AppendTag(data, number, protowire.VarintType), uint64(v))
		case string:
			data = protowire.AppendString(protowire.AppendTag(data, number, protowire.BytesType), v)
		case []byte:
			data = protowire.AppendBytes(protowire.AppendTag(data, number, protowire.BytesType), v)
		}
	}
	return data
}

func repeat[T any](number int, items ...T) (data []byte) {
	for _, item := range items {
		data = append(data, message(number, item)...)
	}
	return data
}

// node is a graph's field for a line such as "/fc/Gemm: y = Gemm x w b".
func node(line string, attributes ...[]byte) []byte {
	name, rest, named := strings.Cut(line, ": ")
	if !named {
		name, rest = "", line
	}
	outputs, call, _ := strings.Cut(rest, " = ")
	words := strings.Fields(call)
	return message(1, slices.Concat(repeat(1, words[1:]...), repeat(2, strings.Fields(outputs)...), message(3, name, 4, words[0]), repeat(5, attributes...)))
}

func setting(name string, values ...int) []byte {
	return slices.Concat(message(1, name), repeat(8, values...))
}

// takes is an input, whose dimensions are sizes or names.
func takes(name string, dims ...any) []byte {
	var shape []byte
	for _, dim := range dims {
		_, open := dim.(string)
		shape = append(shape, message(1, message(map[bool]int{false: 1, true: 2}[open], dim))...)
	}
	return message(11, message(1, name, 2, message(1, message(1, int(float32Type), 2, shape))))
}

func gives(name string) []byte { return message(12, message(1, name)) }

func ramp(n int) (values []float32) {
	for i := range n {
		values = append(values, float32(math.Sin(float64(1+i*i)))/2)
	}
	return values
}

func weights(name string, sizes ...int) []byte {
	return message(5, slices.Concat(repeat(1, sizes...), message(2, int(float32Type), 8, name, 9, tensor.BytesOf(ramp(product(sizes))))))
}

func indices(name string, values ...int) []byte {
	return message(5, slices.Concat(message(1, len(values), 2, int(int64Type), 8, name), repeat(7, values...)))
}

func model(parts ...[]byte) []byte { return message(7, slices.Concat(parts...), 8, message(2, 20)) }

func written(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "net.onnx")
	return tensor.Must(path, os.WriteFile(path, data, 0o600))
}

func loaded(t *testing.T, o Options, parts ...[]byte) *nn.Model {
	t.Helper()
	m, err := Load(written(t, model(parts...)), o)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func ramped(sizes ...int) *nn.Tensor {
	return tensor.Must(tensor.From(ramp(product(sizes)), strings.Split("abcd", "")[:len(sizes)], sizes))
}

func run(t *testing.T, m *nn.Model, o nn.RunOptions, x *nn.Tensor) *nn.Result {
	t.Helper()
	r, err := m.Run(t.Context(), nn.Named(map[string]*nn.Tensor{"x": x}), o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// dense reads sequences of any length, and averages them.
var dense = [][]byte{takes("x", "batch", "length", 3), gives("y"), weights("onnx::MatMul_7", 3, 2), weights("body.0.bias", 2), indices("one", 1),
	node("/body/body.0/MatMul: product = MatMul x onnx::MatMul_7"), node("/body/body.0/Add: sum = Add body.0.bias product"),
	node("/body/body.1/Relu: active = Relu sum"), node("y = ReduceMean active one", setting("keepdims", 0))}

var convolutional = [][]byte{takes("x", 2, 2, 6, 6), gives("y"), weights("c.weight", 4, 2, 3, 3), weights("c.bias", 4), weights("fc.weight", 3, 16), indices("shape", 2, -1),
	node("a = Conv x c.weight c.bias", setting("pads", 1, 1, 1, 1)), node("b = MaxPool a", setting("kernel_shape", 3, 3), setting("strides", 3, 3)),
	node("c = Reshape b shape"), node("d = Gemm c fc.weight", setting("transB", 1)), node("y = Softmax d")}

var recurrent = [][]byte{takes("x", 1, "batch", 3), takes("h", 1, "batch", 2), gives("y"), gives("next"), weights("w", 1, 6, 3), weights("r", 1, 6, 2), weights("b", 1, 12),
	message(1, slices.Concat(repeat(1, "x", "w", "r", "b", "", "h"), repeat(2, "all", "next"), message(3, "/core/GRU", 4, "GRU"))), node("y = Tanh all")}

func names(m *nn.Model) (all []string) {
	for _, site := range m.Sites() {
		all = append(all, site.Name)
	}
	for _, p := range m.Params() {
		all = append(all, fmt.Sprint(p.Name, p.Shape))
	}
	return all
}

func TestSitesAndWeightsHavePyTorchsNames(t *testing.T) {
	for want, parts := range map[string][][]byte{
		"x body.0_out body.1_out y body.0.weight[2 3] body.0.bias[2]":                        dense,
		"x c_out maxpool_out fc_out softmax_out c.weight[4 2 3 3] c.bias[4] fc.weight[3 16]": convolutional,
	} {
		if got := strings.Join(names(loaded(t, Options{}, parts...)), " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAFixedBatchTakesAnyOther(t *testing.T) {
	m := loaded(t, Options{Note: func(text string) { t.Error(text) }}, convolutional...)
	if y := run(t, m, nn.RunOptions{}, ramped(5, 2, 6, 6)).Outputs["y"]; !slices.Equal(y.Shape(), []int{5, 3}) {
		t.Errorf("five examples gave %s", y.Describe())
	}
}

func TestEverySizeOfInputSharesTheWeights(t *testing.T) {
	m := loaded(t, Options{}, dense...)
	check := func(m *nn.Model, length int) {
		t.Helper()
		x, w, b := ramped(1, length, 3), m.Params()[0].Data, m.Params()[1].Data
		var want float32
		for row := range slices.Chunk(x.Floats(), 3) {
			want += max(0, row[0]*w[0]+row[1]*w[1]+row[2]*w[2]+b[0]) / float32(length)
		}
		if got := run(t, m, nn.RunOptions{}, x).Outputs["y"].Floats()[0]; want == 0 || math.Abs(float64(got-want)) > 1e-6 {
			t.Errorf("at length %d: got %g, want %g", length, got, want)
		}
	}
	check(m, 40)
	twin, grads := m.Clone(), m.NewGradients()
	m.Update(func(params []*nn.Param) { params[0].Data[0]++ })
	for _, length := range []int{40, 1, 16} {
		check(m, length)
		check(twin, length)
	}
	_, _, err := m.Gradient(t.Context(), nn.Images(ramped(2, 7, 3)), nn.GradientOptions{Weights: grads,
		Metric: func(r *nn.Result) (map[string]*nn.Tensor, error) { return r.Outputs, nil }})
	if err != nil || grads[0][0] == 0 {
		t.Errorf("another size gives the weights the gradient %v, and the error %v", grads, err)
	}
	fixed := loaded(t, Options{Sizes: map[string]int{"length": 5}}, dense...)
	if _, err := fixed.Run(t.Context(), nn.Images(ramped(1, 6, 3)), nn.RunOptions{}); err == nil {
		t.Error("a size that was fixed is not")
	}
}

func TestWhatIsComputedForEachPositionIsNoWeight(t *testing.T) {
	m := loaded(t, Options{}, takes("x", "batch", "length"), gives("y"), weights("rotary.frequency", 1), indices("zero", 0), indices("one", 1),
		node("length = Shape x", setting("start", 1)), node("count = Range zero length one"), node("places = Cast count", setting("to", 1)),
		node("angles = Mul places rotary.frequency"), node("y = Mul x angles"))
	if y := run(t, m, nn.RunOptions{}, ramped(1, 3)).Outputs["y"].Floats(); m.NumParams() > 0 || y[2] != ramp(3)[2]*2*ramp(1)[0] {
		t.Errorf("it has %d weights, and gives %v", m.NumParams(), y)
	}
}

func TestAnInputMayBeState(t *testing.T) {
	plain, carrying := loaded(t, Options{}, recurrent...), loaded(t, Options{State: map[string]string{"h": "next"}}, recurrent...)
	x, h := ramped(2, 1, 3), tensor.New([]string{"a", "b", "c"}, []int{2, 1, 2})
	var state map[string]*nn.Tensor
	for range 3 {
		want := tensor.Must(plain.Run(t.Context(), nn.Named(map[string]*nn.Tensor{"x": x, "h": h}), nn.RunOptions{})).Outputs
		got := run(t, carrying, nn.RunOptions{State: state}, x)
		if len(got.Outputs) != 1 || !slices.Equal(got.Outputs["y"].Floats(), want["y"].Floats()) || slices.Equal(h.Floats(), want["next"].Floats()) {
			t.Fatalf("got %v, want %v", got.Outputs, want)
		}
		state, h = got.State, tensor.Must(tensor.From(want["next"].Floats(), h.Axes(), h.Shape()))
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	x, y := takes("x", "batch", 4), gives("y")
	nested := message(1, "then_branch")
	for range maxNesting {
		nested = message(1, "then_branch", 6, node("y = If x", nested))
	}
	for want, data := range map[string][]byte{
		"not supported: Det, Multinomial, my.Op": model(x, y, node("a = Multinomial x"), node("b = Det a"), message(1, message(4, "Op", 7, "my")), node("y = Det b")),
		"mixes the examples":                     model(x, y, node("y = Softmax x", setting("axis", 0))),
		`the attribute "broadcast"`:              model(x, y, node("y = Add x x", setting("broadcast", 1))),
		"must be a constant":                     model(x, y, node("y = Reshape x x")),
		"nothing before it gives":                model(x, y, node("y = Relu y")),
		"the limits are 8 axes":                  model(x, y, indices("huge", 1<<20, 1<<20), node("a = ConstantOfShape huge"), node("y = Add x a")),
		"loading it would compute":               model(x, y, indices("big", 1<<14, 1<<14), node("a = ConstantOfShape big"), node("y = MatMul a a")),
		"and 3 bytes":                            model(x, y, message(5, message(1, 4, 2, 1, 8, "w", 9, "abc")), node("y = Add x w")),
		"nest over 16":                           model(x, y, node("y = If x", nested)),
		"opset 99":                               append(model(x, y), message(8, message(2, 99))...),
		"truncated or corrupt":                   model(dense...)[:100],
		"git lfs pull":                           []byte("version https://git-lfs.github.com/spec/v1\n"),
	} {
		if _, err := Load(written(t, data), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestExternalDataStaysInTheFolder(t *testing.T) {
	root := t.TempDir()
	write := func(path string, data []byte) {
		tensor.Must(0, os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o700))
		tensor.Must(0, os.WriteFile(filepath.Join(root, path), data, 0o600))
	}
	reading := func(location, offset string) []byte {
		return model(takes("x", 1, 2), gives("y"), node("y = Add x w"),
			message(5, message(1, 2, 2, 1, 8, "w", 14, 1, 13, message(1, "location", 2, location), 13, message(1, "offset", 2, offset))))
	}
	for _, path := range []string{"secret", "model/parts/data", "blobs/data"} {
		write(path, tensor.BytesOf([]float32{1, 2, 3}))
	}
	write("blobs/net", reading("cached", "4"))
	for link, target := range map[string]string{"link": "../secret", "cached": "../blobs/data", "cached.onnx": "../blobs/net"} {
		if os.Symlink(target, filepath.Join(root, "model", link)) != nil {
			t.Skip("needs symbolic links")
		}
	}
	write("model/net.onnx", reading("parts/data", "4"))
	for _, name := range []string{"net.onnx", "cached.onnx"} {
		m := tensor.Must(Load(filepath.Join(root, "model", name), Options{}))
		if y := run(t, m, nn.RunOptions{}, tensor.New([]string{"feature"}, []int{2})).Outputs["y"].Floats(); !slices.Equal(y, []float32{2, 3}) {
			t.Errorf("%s gave %v", name, y)
		}
	}
	if _, err := Load(filepath.Join(root, "model/net.onnx"), Options{Admit: func(string) error { return os.ErrPermission }}); err == nil {
		t.Error("a file that the gate refused was read")
	}
	for _, c := range [][3]string{{"../secret", "0", "outside"}, {filepath.Join(root, "secret"), "0", "outside"}, {"link", "0", "outside"}, {"cached", "0", "outside"},
		{"absent", "0", "beside the model"}, {"parts", "0", "does not have"}, {"parts/data", "8", "does not have"}, {"parts/data", "-4", "does not have"}} {
		write("model/net.onnx", reading(c[0], c[1]))
		if _, err := Load(filepath.Join(root, "model/net.onnx"), Options{}); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

func TestTheDocsListTheOps(t *testing.T) {
	_, table, _ := strings.Cut(string(tensor.Must(os.ReadFile("../../docs/reference/onnx.md"))), "| Kind | Ops |")
	table, _, _ = strings.Cut(table, "\n\n")
	var listed []string
	for _, match := range regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(table, -1) {
		listed = append(listed, match[1])
	}
	if slices.Sort(listed); !slices.Equal(listed, Ops()) {
		t.Errorf("the docs list %v, and the ops are %v", listed, Ops())
	}
}

// loadAndRun may give an error, and fails a fuzz test by any other panic.
func loadAndRun(t *testing.T, data []byte) {
	tensor.SetLimit(64 << 20)
	defer tensor.SetLimit(0)
	m, err := tensor.Try(func() *nn.Model {
		return open(parse(data), "", Options{Admit: func(string) error { return os.ErrPermission }}).model()
	})
	if err != nil {
		return
	}
	inputs := map[string]*nn.Tensor{}
	for _, site := range m.Inputs() {
		inputs[site.Name] = tensor.Full(tensor.Shape{Axes: site.Axes, Sizes: site.Shape}, 0)
	}
	_, _ = m.Run(t.Context(), nn.Named(inputs), nn.RunOptions{})
}

func FuzzFile(f *testing.F) {
	for _, parts := range [][][]byte{dense, convolutional, recurrent} {
		f.Add(model(parts...))
	}
	f.Fuzz(loadAndRun)
}

// oneOp is a model of an op with inputs of any ranks and settings, which few mutations of a file would reach.
func oneOp(op uint8, choices []byte) []byte {
	settings := strings.Fields("axis axes perm kernel_shape strides pads dilations group ceil_mode keepdims to blocksize num_groups batch_dims layout output_padding q_num_heads kv_num_heads")
	below := func(n int) int {
		choice := int(firstOr(choices, 0))
		choices = choices[min(1, len(choices)):]
		return choice % n
	}
	numbers := func(most, least, span int) (all []int) {
		for range below(most + 1) {
			all = append(all, least+below(span))
		}
		return all
	}
	parts, line := [][]byte{takes("unread", "batch"), gives("y")}, "y = "+Ops()[int(op)%len(Ops())]
	for i := range below(8) {
		name := fmt.Sprint("in.", i)
		switch below(3) {
		case 0:
			dims := []any{[]any{"batch", 1, 2}[below(3)]}
			for _, size := range numbers(4, 1, 4) {
				dims = append(dims, size)
			}
			parts = slices.Insert(parts, 0, takes(name, dims...))
		case 1:
			parts = append(parts, weights(name, numbers(4, 0, 5)...))
		default:
			parts = append(parts, indices(name, numbers(8, -3, 8)...))
		}
		line += " " + name
	}
	var attributes [][]byte
	for range below(3) {
		attributes = append(attributes, setting(settings[below(len(settings))], numbers(4, -2, 6)...))
	}
	return model(append(parts, node(line, attributes...))...)
}

func FuzzOps(f *testing.F) {
	for op := range Ops() {
		f.Add(uint8(op), []byte{2, 0, 0, 3, 1, 2, 2, 2, 1, 1, 2, 0, 0})
	}
	f.Fuzz(func(t *testing.T, op uint8, choices []byte) { loadAndRun(t, oneOp(op, choices)) })
}

func TestTheEarliestOpsetsKeepTheirDefaults(t *testing.T) {
	early := func(parts ...[]byte) (*nn.Model, error) {
		return Load(written(t, message(7, slices.Concat(append(parts, takes("x", 1, 3), gives("y"))...), 8, message(2, 3))), Options{})
	}
	if y := run(t, tensor.Must(early(node("y = Concat x x"))), nn.RunOptions{}, ramped(1, 3)).Outputs["y"]; !slices.Equal(y.Shape(), []int{1, 6}) {
		t.Errorf("Concat gave the shape %s", y.Describe())
	}
	for _, trains := range []string{"y = Dropout x", "y = BatchNormalization x w w w w"} {
		if _, err := early(weights("w", 3), node(trains)); !strings.Contains(fmt.Sprint(err), "before opset 7") {
			t.Errorf("%s gave %v", trains, err)
		}
	}
}
