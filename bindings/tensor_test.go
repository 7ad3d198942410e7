package bindings

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// torchPrints runs a script, with torch imported, and gives its lines.
func torchPrints(t *testing.T, script string, args ...string) []string {
	t.Helper()
	python := os.Getenv("LOUPE_PYTHON")
	if python == "" {
		t.Skip("set LOUPE_PYTHON to a Python with torch")
	}
	command := exec.Command(python, append([]string{"-c", "import sys, torch\nfrom torch import nn\nF = nn.functional\n" + script}, args...)...)
	command.Stderr = os.Stderr
	out, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

const luaChecks = `
local function wave(shape)
  local values = {}
  for i = 1, nn.zeros(shape):size() do values[i] = math.sin(i * i) end
  return nn.tensor(values):reshape(shape)
end
local function near(what, got, want, tolerance)
  if type(got) == "number" then got = nn.tensor{ got } end
  if type(want) == "table" then want = nn.tensor(want) end
  got, want = got:reshape{ feature = -1 }, want:reshape{ feature = -1 }
  assert(got:size() == want:size(), what .. ": sizes differ")
  local gap = (got - want):abs():max()
  assert(gap <= (tolerance or 1e-4) * want:abs():max(), what .. " is out by " .. gap)
end
`

// x is [batch 3, position 5, feature 4], and m its first example.
var torchTwins = [][2]string{
	{`nn.einsum("batch position feature, other feature -> other batch position", x, m)`, `torch.einsum("bpf,of->obp", x, m)`},
	{`nn.einsum("i j, k j, k l -> l i", m, m, m)`, `torch.einsum("ij,kj,kl->li", m, m, m)`},
	{`nn.einsum("i i ->", m:slice("position", 1))`, `m[1:].trace()`},
	{`nn.dot(x, m)`, `(x * m).sum((1, 2))`},
	{`nn.cosine(m, m:rename("position", "other"))`, `F.cosine_similarity(m[:, None], m[None], dim=2)`},
	{`nn.where(x:gt(0.2), x, -x ^ 2) + x:le(m) + x:ne(m)`, `torch.where(x > 0.2, x, -x**2) + (x <= m) + (x != m)`},
	{`x * x:slice("position", -1) + x:maximum(m:flip("feature"))`, `x * x[:, -1:] + x.maximum(m.flip(1))`},
	{`x:slice("position", -4, -1, 2):at{ feature = { -1, 0 } }:pad("batch", 1, 2)`, `F.pad(x[:, -4:-1:2][..., [-1, 0]], (0, 0, 0, 0, 1, 2))`},
	{`x:split("feature", { head = 2, feature = -1 }):merge({ "head", "batch" }, "row")`, `x.view(3, 5, 2, 2).permute(2, 0, 1, 3)`},
	{`m:expand{ copy = 2 }:reshape{ a = 8, b = -1 }`, `m.expand(2, 5, 4)`},
	{`x:gather("feature", x:argmin("feature"))`, `x.amin(2)`},
	{`x:scatter("feature", x:argmax("feature"), m:sum("feature"))`, `x.scatter(2, x.argmax(2, True), m.sum(1, True).expand(3, 5, 1))`},
	{`x:filter(m:sum("feature"):gt(0))`, `x[:, m.sum(1) > 0]`},
	{`x:argmax():one_hot("feature", 4) * x`, `F.one_hot(x.argmax(2), 4) * x`},
	{`x:sort("position")`, `x.sort(1)[0]`},
	{`x:topk(2) + select(2, x:topk(2))`, `sum(x.topk(2))`},
	{`nn.op("cumsum", x, { axis = "feature", reverse = true })`, `x.flip(2).cumsum(2).flip(2)`},
	{`x:cumsum("position")`, `x.cumsum(1)`},
	{`x:std{ "batch", "feature" } + x:var({ "batch", "feature" }, { correction = 0 })`, `x.std((0, 2)) + x.var((0, 2), correction=0)`},
	{`x:quantile({ 0.1, 0.8 }, "position") + x:median()`, `x.quantile(torch.tensor([0.1, 0.8]), 1).permute(1, 0, 2) + x.quantile(0.5)`},
	{`(x * 200):logsumexp("feature")`, `(x * 200).logsumexp(2)`},
	{`x:gelu() + x:gelu_tanh() + x:silu() + x:elu() + x:softplus() + x:leaky_relu(0.2) + x:clamp(-0.5, 0.3)`,
		`F.gelu(x) + F.gelu(x, approximate="tanh") + F.silu(x) + F.elu(x) + F.softplus(x) + F.leaky_relu(x, 0.2) + x.clamp(-0.5, 0.3)`},
	{`select(2, m:svd())`, `torch.linalg.svdvals(m)`},
	{`m:svd():abs()`, `torch.linalg.svd(m, full_matrices=False)[0].abs()`},
	{`select(2, nn.einsum("i j, i k -> j k", m, m):eigh()):abs()`, `torch.linalg.eigh(m.T @ m)[1].flip(1).abs()`},
	{`m:qr():abs()`, `torch.linalg.qr(m)[0].abs()`},
	{`select(2, m:permute{ "feature", "position" }:qr()):abs()`, `torch.linalg.qr(m.T)[1].abs()`},
	{`nn.lstsq(m, x:at{ feature = 1 } ^ 2)`, `torch.linalg.pinv(m) @ x[..., 1].T ** 2`},
	{`x:pca(2).variance`, `torch.linalg.eigvalsh(x.view(15, 4).T.cov()).flip(0)[:2]`},
	{`x:normalise("feature") + x:normalise("feature", { centre = false })`, `F.layer_norm(x, [4]) + F.rms_norm(x, [4], eps=1e-5)`},
	{`x:convolve(x:slice("batch", 1):slice("position", 3):slice("feature", 1), { along = "position", groups = 2, stride = 2, padding = 2, dilation = 2 })`,
		`F.conv1d(x.mT, x[1:, 3:, 1:], None, 2, 2, 2, 2).mT`},
	{`x:pool("max", 3, { along = { "position", "feature" }, stride = 2, padding = 1 })`, `F.max_pool2d(x, 3, 2, 1)`},
	{`x:pool("mean", { 2, 3 }, { along = { "position", "feature" }, padding = 1 })`, `F.avg_pool2d(x, (2, 3), padding=1)`},
	{`x:attend(x ^ 2, x:cos(), { causal = true })`, `F.scaled_dot_product_attention(x, x**2, x.cos(), is_causal=True)`},
	{`x:attend(x, x, { mask = nn.range("query", 5):lt(nn.range("key", 5)) })`, `F.scaled_dot_product_attention(x, x, x, torch.ones(5, 5).triu(1).bool())`},
}

func TestTensorMathsAndItsGradientsMatchPyTorch(t *testing.T) {
	script := "wave = lambda n: (torch.arange(1., n + 1).double() ** 2).sin().float()\n"
	for _, twin := range torchTwins {
		script += fmt.Sprintf(`x = wave(60).view(3, 5, 4).requires_grad_(); m = x[0]; y = (%s).flatten()
(y * (3 * wave(len(y))).cos()).sum().backward(); print(*y.tolist(), sep=","); print(*x.grad.flatten().tolist(), sep=",")
`, twin[1])
	}
	want := torchPrints(t, script)
	for i, twin := range torchTwins {
		t.Run(twin[0], func(t *testing.T) {
			run(t, luaChecks+fmt.Sprintf(`
local function f(x) local m = x:at{ batch = 0 } return (%s) end
local x = wave{ batch = 3, position = 5, feature = 4 }
near("the value", f(x), { %s })
near("the gradient", nn.grad(function(v) local y = f(v):reshape{ i = -1 } return y * (3 * wave{ i = y:size() }):cos() end, x), { %s })`, twin[0], want[2*i], want[2*i+1]))
		})
	}
}

func TestTrainingTensorsOfOnesOwn(t *testing.T) {
	run(t, luaChecks+`
-- A rotation, through QR, and a shift.
local from = wave{ batch = 40, feature = 3 }
local turn = (wave{ feature = 3, out = 3 } * 0.4 + nn.range("feature", 3):eq(nn.range("out", 3))):qr()
local to = nn.dot(from, turn) + 0.5
local p, adam = { w = nn.range("feature", 3):eq(nn.range("out", 3)), b = 0 }, nn.adam{ rate = 0.03 }
for step = 1, 400 do
  local gradient = nn.grad(function(v) return ((nn.dot(from, (v.w:qr())) + v.b - to) ^ 2):mean() end, p)
  p = adam:step(p, gradient, { scale = 1 - step / 401 })
end
near("the rotation", p.w:qr(), turn, 1e-3)
near("the shift", p.b, { 0.5 }, 1e-3)

local second = nn.grad(function(x) return (nn.grad(function(y) return y ^ 3 end, x)) end, nn.tensor{ 1, 2 })
near("the second derivative", second, { 6, 12 })
assert(nn.grad(function(v) return v[1] * 2 end, { 1, nn.tensor{ 5 } })[2] == nn.tensor{ 0 })`)
}

func TestAListOfFlagsIsAMask(t *testing.T) {
	run(t, `assert(nn.tensor({ 5, 6, 7 }, "batch"):filter(nn.tensor({ true, false, true }, "batch")) == nn.tensor({ 5, 7 }, "batch"))`)
}

func TestStoredTypes(t *testing.T) {
	run(t, `
local t = nn.tensor{ 1.00390625, 1.01171875, -2.9, 300.7 }
assert(t:to("bfloat16") == nn.tensor{ 1, 1.015625, -2.90625, 300 } and t:to("bfloat16").type == "bfloat16")
assert(t:to("float16"):at{ feature = 3 } == 300.75 and (t:to("float16") * 2).type == "float32")
assert(t:to("int32") == nn.tensor{ 1, 1, -2, 300 })
assert(t:gather("feature", nn.tensor({ 3 }, "i"):to("int32")):sum() == t:at{ feature = -1 })`)
}

func TestMisusedTensorMathsNamesTheCause(t *testing.T) {
	r, _ := start(t)
	if err := r.Enter(t.Context(), `m = nn.range("i", 6):reshape{ y = 2, x = 3 }`); err != nil {
		t.Fatal(err)
	}
	for source, want := range map[string]string{
		`nn.einsum("ij,jk->ik", m, m)`:                      "put spaces between names",
		`nn.einsum("i j, j k", m, m)`:                       "then ->",
		`nn.einsum("i j, j k -> i k", m, m)`:                `differ along "j"`,
		`nn.einsum("x k -> k", m)`:                          "moves x",
		`nn.einsum("y x -> z", m)`:                          `no axis "z"`,
		`m:split("x", { a = 2, b = -1 })`:                   "cannot be split",
		`m:reshape{ a = -1, b = -1 }`:                       "needs at least 1",
		`m:gather("x", nn.tensor{ 0.5 })`:                   "0.5 is not an index",
		`nn.op("cumsun", m)`:                                `did you mean "cumsum"`,
		`nn.op("cumsum", m, { axes = "x" })`:                `unknown field "axes"`,
		`m:topk(4)`:                                         "cannot keep 4 of x 3",
		`m:eigh()`:                                          "square",
		`m:slice("x", 1):eigh()`:                            "not symmetric",
		`(m / 0):svd()`:                                     "NaN or infinity",
		`m:expand{ z = 2 }:qr()`:                            "two whole axes",
		`m:filter(nn.zeros{ x = 3 })`:                       "0 everywhere",
		`m:pool("max", 3)`:                                  "does not fit y 2",
		`m:convolve(m)`:                                     "the kernel has 0 axes",
		`(m - 1):to("uint8")`:                               "-1 does not fit uint8",
		`nn.grad(function(x) return x:argmax() end, m)`:     "does not depend",
		`nn.grad(function(x) return x:totable() end, m)`:    "symbolic",
		`nn.adam():step(m, m / 0)`:                          "not finite",
		`nn.adam():step({ a = m }, { b = m })`:              `for the tensors ["a"]`,
		`nn.ones{ a = 1e6 } * nn.ones{ b = 1e6 }`:           "GB",
		`nn.cosine(m:at{ y = 0 }, m:at{ x = 0 })`:           "no axis in common",
		`m:at{ y = 0 }:pca()`:                               "two vectors or more",
		`nn.lstsq(m, nn.ones{ y = 3 })`:                     `differ along "y"`,
		`m:attend(m, m, { along = "y", axis = "feature" })`: `no axis "feature"`,
	} {
		if err := r.Enter(t.Context(), source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestListsThatShareMemoryChangeApart(t *testing.T) {
	run(t, `
		for _, shape in ipairs{ { 3, 2, 2 }, { 5, 70, 7 }, { 2, 2, 1500 } } do
			local x = nn.range("all", shape[1] * shape[2] * shape[3]):split("all", { a = shape[1], b = shape[2], c = shape[3] })
			local lists = x:totable()
			assert(nn.tensor(lists, { "a", "b", "c" }) == x)
			table.insert(lists[1][1], -1)
			table.insert(lists[1], { -1 })
			assert(lists[1][2][1] == shape[3] and lists[2][1][1] == shape[2] * shape[3])
		end`)
}
