package bindings

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/tensor"
)

// recurrentNetwork has a strided convolution, attention and an LSTM, with two inputs and two outputs.
const recurrentNetwork = luaChecks + `
local shapes = { picture = { channel = 3, y = 12, x = 10 }, word = {} }
local function forward(inputs)
  local x = inputs.picture:conv("conv", 8, { kernel = { 4, 3 }, stride = 2, padding = 1 }):batch_norm("bn"):relu("relu")
  x = x:conv("deep", 8, { groups = 4, dilation = 2, bias = false }):group_norm("gn", 2):gelu():avgpool("pool", { stride = 1 })
  x = x:merge({ "y", "x" }, "position"):rename("channel", "feature"):permute{ "position", "feature" }
  x = x + nn.weight("place", { position = 6, feature = 8 }) + inputs.word:embedding("embed", 5, 8)
  x = x + x:layer_norm("ln"):attention("attn", 2, { causal = true })
  x = x:lstm("lstm", 7, { along = "position" }):rms_norm("rms")
  local last = x:at{ position = -1 }:gru("gru", 7, { suffix = "" })
  return { y = x:linear("head", 3), z = last:linear("again", 3, { shares = "head" }):softmax() }
end
`

const recurrentTwin = `
from safetensors.torch import save_file
torch.manual_seed(0)
net = nn.ModuleDict(dict(conv=nn.Conv2d(3, 8, (4, 3), 2, 1), bn=nn.BatchNorm2d(8), deep=nn.Conv2d(8, 8, 3, 1, 1, 2, 4, False), gn=nn.GroupNorm(2, 8),
    embed=nn.Embedding(5, 8), ln=nn.LayerNorm(8), attn=nn.MultiheadAttention(8, 2, batch_first=True), lstm=nn.LSTM(8, 7, batch_first=True),
    rms=nn.RMSNorm(7, 1e-5), gru=nn.GRUCell(7, 7), head=nn.Linear(7, 3))).eval()
net.place = nn.Parameter(torch.randn(6, 8))
for t in [*net.parameters(), net.bn.running_mean, net.bn.running_var]:
    t.data += 0.2 * torch.rand(t.shape)
torch.save(net.state_dict(), sys.argv[1])
def forward(picture, word, state):
    x = F.avg_pool2d(F.gelu(net.gn(net.deep(net.bn(net.conv(picture)).relu()))), 2, 1).flatten(2).mT + net.place + net.embed(word)[:, None]
    n = net.ln(x)
    x, core = net.lstm(x + net.attn(n, n, n, attn_mask=torch.ones(6, 6).triu(1).bool())[0], state[:2])
    x = net.rms(x)
    last = net.gru(x[:, -1], state[2])
    return net.head(x), net.head(last).softmax(1), (*core, last)
picture, word = torch.randn(4, 3, 12, 10, requires_grad=True), torch.tensor([4, 0, 2, 2])
cell = torch.zeros(1, 4, 7, requires_grad=True)
y, z, state = forward(picture, word, (torch.zeros(1, 4, 7), cell, torch.zeros(4, 7)))
y2, z2, _ = forward(picture, word, state)
through, = torch.autograd.grad((y2 ** 2).sum(), picture, retain_graph=True)
((y ** 2).sum() + z[:, 0].sum()).backward()
kept = dict(picture=picture, word=word.float(), y=y, z=z, y2=y2, z2=z2, through=through, of_picture=picture.grad, of_cell=cell.grad[0])
save_file({k: v.detach().contiguous() for k, v in kept.items()}, sys.argv[2])
save_file({k: v.grad for k, v in net.named_parameters()}, sys.argv[3])
`

func TestAConvolutionAttentionAndAnLSTMMatchPyTorch(t *testing.T) {
	dir := t.TempDir()
	weights, values, grads, saved := filepath.Join(dir, "net.pth"), filepath.Join(dir, "values"), filepath.Join(dir, "grads"), filepath.Join(dir, "saved")
	torchPrints(t, recurrentTwin, weights, values, grads)
	run(t, recurrentNetwork+fmt.Sprintf(`
local weights, torch = %q, nn.import(%q)
local inputs = { picture = torch.picture, word = torch.word:reshape{ batch = 4 } }
local check = { picture = inputs.picture, word = inputs.word, y = torch.y, z = torch.z }
local net = nn.define(forward, { inputs = shapes, weights = weights, check = check })
net:save(%q)

local out = net:run(inputs)
local again = net:run(inputs, { state = out.state })
near("y in the second run", again.y, torch.y2)
near("z in the second run", again.z, torch.z2)
local grads = net:gradient(inputs, { sites = { "picture", "lstm.cell" }, of = function(o) return (o.y ^ 2):sum() + o.z:at{ feature = 0 }:sum() end })
near("the gradient at the picture", grads.picture, torch.of_picture)
near("the gradient at the cell", grads["lstm.cell"], torch.of_cell)
near("the gradient through two runs", nn.grad(function(picture)
  local both = { picture = picture, word = inputs.word }
  return net:run(both, { state = net:run(both).state }).y ^ 2
end, inputs.picture), torch.through)

local function miswired(given)
  local outputs = forward(given)
  return { y = outputs.y, z = outputs.z * 1.001 }
end
local _, why = pcall(nn.define, miswired, { inputs = shapes, weights = weights, check = check })
assert(tostring(why):find("z differs from the check"), tostring(why))`, weights, values, saved))
	checkWeightGradients(t, saved, values, grads)
}

func TestARecurrentNetworkIsHookedAtItsStateAndSaved(t *testing.T) {
	run(t, recurrentNetwork+`
local net = nn.define(forward, { inputs = shapes, seed = 1 })
local inputs = { picture = wave{ batch = 40, channel = 3, y = 12, x = 10 }, word = nn.zeros{ batch = 40 } + 3 }
local out, cache = net:run(inputs, { cache = { "lstm.cell.3", "attn.pattern" } })
assert(cache["attn.pattern"]:at{ query = 0, key = 0 }:min() == 1)

local forgetting = net:run(inputs, { hooks = { ["lstm.cell.3"] = nn.zero{}, ["lstm.hidden.3"] = function(h) return h * 0 end } })
assert(forgetting.y:slice("position", 0, 3) == out.y:slice("position", 0, 3))
assert((forgetting.y - out.y):at{ position = 3 }:abs():max() > 0.01)
local hooks = {}
for name, value in pairs(out.state) do hooks[name] = nn.patch(value) end
near("a patched state", net:run(inputs, { hooks = hooks }).z, net:run(inputs, { state = out.state }).z, 1e-6)
near("a sweep", net:sweep(inputs, { {}, hooks })[2].y, net:run(inputs, { state = out.state }).y, 1e-5)
near("a resumed run", net:run(inputs, { from = { ["lstm.cell.3"] = cache["lstm.cell.3"] } }).y, out.y, 1e-6)
near("an edit of some heads and queries", net:run(inputs, { hooks = { ["attn.pattern"] = nn.scale(0, { head = 1, query = -1 }) } }).y,
  net:run(inputs, { hooks = { ["attn.pattern"] = function(p) return p * (1 - nn.range("head", 2) * nn.range("query", 6):eq(5)) end } }).y, 1e-6)

local effects, metric = net:attribute(inputs, { sites = "lstm.cell.3", by = {}, steps = 30, metric = function(o) return o.z:at{ feature = 0 } end })
near("integrated gradients", effects["lstm.cell.3"], net:run(inputs, { hooks = { ["lstm.cell.3"] = nn.zero{} } }).z:at{ feature = 0 } - metric, 1e-2)

net:save(report.path("net.safetensors"))
assert(nn.load(report.path("net.safetensors")):run(inputs).y == out.y and net:clone():run(inputs).z == out.z)
assert(net:untrained{ seed = 1 }:run(inputs).y == out.y)`)
}

func TestARecurrentNetworkLearns(t *testing.T) {
	run(t, recurrentNetwork+`
local function examples(seed)
  local picture = nn.noise(nn.zeros{ batch = 300, channel = 3, y = 12, x = 10 }, { seed = seed })
  local word = (nn.range("batch", 300) * 7 / 5):floor()
  word = word - (word / 5):floor() * 5
  local bright = nn.noise(word, { seed = seed }):gt(0)
  return { picture = picture + bright, word = word }, bright * (1 + word:ge(2)) -- the class needs both inputs
end
local net, inputs, labels = nn.define(forward, { inputs = shapes, seed = 1 }), examples(1)
local history = net:fit(inputs, { targets = { label = labels }, epochs = 12, rate = 0.02, decay = 0.1, loss = function(out, targets)
  return -out.z:gather("feature", targets.label):log()
end })
assert(history[#history].loss < history[1].loss / 4 and history[#history].samples >= 3600)
inputs, labels = examples(2)
assert(net:run(inputs).z:argmax():eq(labels):mean() > 0.9)`)
}

func TestEveryTensorMethodWorksOnALayer(t *testing.T) {
	for _, twin := range torchTwins {
		if strings.Contains(twin[0], "filter") { // its shape depends on values
			continue
		}
		formula := strings.NewReplacer("batch", "row").Replace(twin[0])
		formula = strings.ReplaceAll(formula, `"row" }, "row")`, `"row" }, "rows")`)
		t.Run(formula, func(t *testing.T) {
			run(t, luaChecks+fmt.Sprintf(`
local function f(x) local m = x:at{ row = 0 } return (%s) end
local net = nn.define(function(inputs) return { y = f(inputs.x) } end, { inputs = { x = { row = 3, position = 5, feature = 4 } } })
net:save(report.path("net.safetensors"))
local x = wave{ batch = 2, row = 3, position = 5, feature = 4 }
local grads, out = nn.load(report.path("net.safetensors")):gradient({ x = x }, { sites = "x", of = function(o) return o.y:sin():sum() end })
near("the value", out.y:at{ batch = 1 }, f(x:at{ batch = 1 }) + nn.zeros{ extra = 1 })
near("the gradient", grads.x:at{ batch = 1 }, (nn.grad(function(v) return f(v):sin() end, x:at{ batch = 1 })))`, formula))
		})
	}
}

// Each hook function has a twin that is an edit, whose gradient a back end finds in one job.
func TestGradientsPassThroughEveryInterventionOfEveryModel(t *testing.T) {
	for name, setting := range map[string]string{
		"policy": `local model, input = nn.impala{ seed = 1 }, envs.mazes{ n = 3 }
			local early, site, later = "embedder.block1.maxpool_out", "embedder.block2.res1.conv1_out", "embedder.block2.res2.resadd_out"
			local axis = "channel"`,
		"language model": `local model = nn.transformer{ family = "llama", layers = 2, width = 16, heads = 2, seed = 1 }
			local input, axis = { "one text", "a longer one" }, "feature"
			local early, site, later = "hook_embed", "blocks.0.hook_mlp_out", "blocks.1.hook_resid_mid"`,
	} {
		t.Run(name, func(t *testing.T) {
			run(t, luaChecks+setting+`
local function metric(out) return (out.logits ^ 2):sum() end
local function gradient(hooks, at) return model:gradient(input, { sites = at, hooks = hooks, of = metric })[at] end
local function same(what, a, b) assert((a - b):norm() <= 1e-4 * b:norm() and b:norm() > 0, what) end
local v = wave{ [axis] = model:shape(site)[axis] } * 0.1
for _, at in ipairs{ early, site, later } do
  same("scale " .. at, gradient({ [site] = function(x) return x * v end }, at), gradient({ [site] = nn.scale(v) }, at))
  same("clamp " .. at, gradient({ [site] = function(x) return x:clamp(0) end }, at), gradient({ [site] = nn.clamp{ min = 0 } }, at))
end

-- A steering vector, as an edit's value and in a function, has the gradient of its site.
local whole = gradient({ [site] = nn.add(v) }, site)
local others = {}
for _, name in ipairs(whole.axes) do if name ~= axis then table.insert(others, name) end end
same("an edit", nn.grad(function(u) return metric(model:run(input, { hooks = { [site] = nn.add(u) } })) end, v), whole:sum(others))
same("a view", nn.grad(function(u) return metric(model:with{ [site] = function(x) return x + u end }:run(input)) end, v), whole:sum(others))
local some = nn.grad(function(u) return metric(model:run(input, { hooks = { [site] = nn.add(u, { [axis] = 1 }) } })) end, v * 0)
assert(some:ne(0):sum() == 1 and some:at{ [axis] = 1 } ~= 0)

-- One hook reads a site and another writes it elsewhere.
local kept
local bridge = { [site] = function(x) kept = x end, [later] = function(x) return x + kept end }
local at = model:gradient(input, { sites = { site, later }, hooks = bridge, of = metric })
local _, cache = model:run(input, { cache = site })
local function through(x)
  return metric(model:run(input, { hooks = { [site] = nn.patch(x), [later] = nn.add(x) } }))
end
same("a bridge", at[site] + at[later], nn.grad(through, cache[site]))

local before, adam = metric(model:run(input)), nn.adam{ rate = 0.02 }
v = v * 0
for _ = 1, 5 do
  v = adam:step(v, (nn.grad(function(u) return metric(model:run(input, { hooks = { [site] = nn.add(u) } })) end, v)))
end
assert(metric(model:run(input, { hooks = { [site] = nn.add(v) } })) < before)

local twin = model:clone()
model:fit(input, { epochs = 3, rate = 1e-4, loss = metric, hooks = { [site] = nn.scale(v) } })
twin:fit(input, { epochs = 3, rate = 1e-4, loss = metric, hooks = { [site] = function(x) return x * v end } })
local after = metric(model:run(input))
assert(after ~= before and math.abs(metric(twin:run(input)) - after) < 0.01 * math.abs(after - before))`)
		})
	}
}

func TestMisdefinedNetworksNameTheCause(t *testing.T) {
	r, _ := start(t)
	err := r.Enter(t.Context(), `
function net(f) return nn.define(function(i) return f(i.x) end, { inputs = { x = { position = 3, feature = 4 } } }) end
small = net(function(x) foreign = x return { y = x:lstm("core", 2) } end)`)
	if err != nil {
		t.Fatal(err)
	}
	for source, want := range map[string]string{
		`net(function(x) return { y = x + foreign } end)`:                                          "different networks",
		`net(function(x) return { y = x:totable() } end)`:                                          "no values until",
		`net(function(x) return { y = x:rename("position", "batch") } end)`:                        "one example",
		`net(function(x) return { y = nn.weight("w", { a = 2 }) } end)`:                            "must depend on an input",
		`net(function(x) return { y = x + nn.state("s", {}) } end)`:                                "no next value",
		`net(function(x) nn.state("s", { a = 1 }):carry(x) end)`:                                   "its next value",
		`net(function(x) nn.weight("w", { a = 2 }) return { y = x * 2 } end)`:                      "nothing reads the weight w",
		`net(function(x) x:site("s") return { y = x * 2 } end)`:                                    "nothing reads the layer s",
		`net(function(x) return { y = x:linear("a", 2):linear("a", 2) } end)`:                      "is taken",
		`net(function(x) return { y = x:linear("a", 2, { shares = "b" }) } end)`:                   `no "b.weight"`,
		`net(function(x) return { y = x:attention("a", 3) } end)`:                                  "3 heads",
		`net(function(x) return { y = x:conv("a", 3) } end)`:                                       `no axis "y"`,
		`net(function(x) return { state = x:lstm("core", 2) } end)`:                                "may not be called state",
		`net(function(x) return {} end)`:                                                           "at least one input and one output",
		`nn.weight("w", { a = 2 })`:                                                                "only inside",
		`small:run{ z = nn.zeros{ a = 1 } }`:                                                       `no input "z"`,
		`small:run{ x = nn.zeros{ feature = 3, position = 4 } }`:                                   "x has shape [batch 1, position 3, feature 4]",
		`small:run({ x = nn.zeros{ a = 3, b = 4 } }, { state = { cell = 0 } })`:                    `no state "cell"`,
		`small:run(envs.mazes{})`:                                                                  "but the world shows observation [64 64 3]",
		`agents.evaluate{ policy = small, mazes = envs.mazes{} }`:                                  "a policy reads one",
		`nn.grad(function(x) return small:sweep({ x = x }, { {} }) end, nn.zeros{ a = 3, b = 4 })`: "would lose its gradient",
	} {
		if err := r.Enter(t.Context(), source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

// checkWeightGradients compares those of a saved recurrentNetwork with PyTorch's.
func checkWeightGradients(t *testing.T, saved, values, grads string) {
	m, given := tensor.Must(nn.Load(saved)), tensor.Must(checkpoint.Read(values)).Tensors
	in := nn.Named(map[string]*nn.Tensor{
		"picture": tensor.Must(tensor.From(given["picture"].Data, []string{"batch", "channel", "y", "x"}, given["picture"].Shape)),
		"word":    tensor.Must(tensor.From(given["word"].Data, []string{"batch"}, given["word"].Shape)),
	})
	metric := nn.MetricOf(func(r *nn.Result) (*nn.Tensor, error) {
		y := r.Outputs["y"]
		return tensor.Sum.Of(tensor.Mul.Of(y, y), "position", "feature").Add(tensor.Must(r.Outputs["z"].Select("feature", 0)))
	})
	got := m.NewGradients()
	if _, _, err := m.Gradient(t.Context(), in, nn.GradientOptions{Weights: got, Metric: metric.Gradient}); err != nil {
		t.Fatal(err)
	}
	want := tensor.Must(checkpoint.Read(grads)).Tensors
	for id, p := range m.Params() {
		if p.Fixed {
			want[p.Name] = checkpoint.Tensor{Data: make([]float32, p.Len())}
		}
		scale := max(slices.Max(want[p.Name].Data), -slices.Min(want[p.Name].Data))
		for i, v := range want[p.Name].Data {
			if gap := got[id][i] - v; !(max(gap, -gap) <= 1e-4*scale) {
				t.Fatalf("%s: gradient %d is %g, want %g", p.Name, i, got[id][i], v)
			}
		}
	}
}

func TestAutoencodersReadSitesOfAnyAxes(t *testing.T) {
	run(t, `
local policy = nn.define(function(image)
  local x = image:conv("patches", 16, { kernel = 16, stride = 16 }):merge({ "y", "x" }, "position"):rename("channel", "feature")
  x = (x + x:attention("attn", 2)):site("mixed")
  local hidden = x:relu():mean("position")
  return hidden:linear("actor", 15), hidden:linear("critic", 1)
end)
local mazes = envs.mazes{ n = 40, seed = 1 }
local s = sae.train{ model = policy, site = "mixed", data = mazes, tokens = 8192, features = 32, k = 8 }
assert(s.width == 16 and s:evaluate{ data = mazes }.fvu.value < 0.5)

local some = { mazes[1], mazes[2] }
local function value(out) return out.value end
local top
for _, node in ipairs(sae.set{ model = policy, from = { s } }:effects(some, { metric = value, method = "exact" })) do
  top = top or type(node.feature) == "number" and node.feature >= 0 and node
end
local moved = policy:run(some, { hooks = { mixed = s:ablate(top.feature) } }).value - policy:run(some).value
assert(math.abs(moved:mean() - top.effect) < 1e-3 * math.abs(top.effect), moved:mean() .. " " .. top.effect)
`)
}
