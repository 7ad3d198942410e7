package bindings

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/internal/example"
	"loupe/scripts"
)

func TestGymCleanRLsAgentsPlayThroughONNX(t *testing.T) {
	_, run := withGym(t)
	folder := t.TempDir()
	cmd := exec.Command(example.Gymnasium(t), "-B", "testdata/cleanrl.py", folder)
	cmd.Stderr = os.Stderr
	var returns map[string][]float64
	if out, err := cmd.Output(); err != nil || json.Unmarshal(out, &returns) != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, how := range map[string][2]string{"Discrete": {"CartPole-v1"}, "QNetwork": {"CartPole-v1"}, "Continuous": {"Pendulum-v1"},
		"Recurrent": {"CartPole-v1", `state = { h = "next_h", c = "next_c" }`}} {
		ours := run(`local agent, world = nn.load(%q, { %s }), envs.gym{ id = %q, workers = 1 }
			for seed = 1, 6 do
				got[seed] = nn.tensor(agents.record{ policy = agent, environment = world, levels = { seed }, n = 1, greedy = true }.reward):sum()
			end`,
			folder+"/"+name+".onnx", how[1], how[0])
		if !slices.EqualFunc(ours, returns[name], func(a, b float64) bool { return math.Abs(a-b) <= 1e-3*math.Abs(b) }) || slices.Min(ours) == slices.Max(ours) {
			t.Errorf("%s earns %v, and in Python %v", name, ours, returns[name])
		}
	}
}

func TestLoadOptionsReachTheirFormats(t *testing.T) {
	run(t, refuses+`
local agent = "../nn/sb3/testdata/lstm/agent.zip"
assert(#nn.load(agent):sites("observation*") == 2 and #nn.load(agent, { normalize = false }):sites("observation*") == 1)
refuses("takes no sizes or state", nn.load, agent, { sizes = { batch = 2 } })
refuses("a path, or false", nn.load, agent, { normalize = true })`)
}

func TestScriptsPassNormalizeOn(t *testing.T) {
	run(t, `local worlds, agent = require("loupe.worlds"), "../nn/sb3/testdata/lstm/"
for normalize, sites in pairs{ [""] = 2, ["false"] = 1, [agent .. "vecnormalize.pkl"] = 2 } do
  assert(#worlds.policy({ normalize = normalize }, agent .. "agent.zip"):sites("observation*") == sites, normalize)
end`)
	for _, name := range strings.Fields("audit detect memory monitor train trustbreak") {
		r, _ := start(t)
		source, _ := scripts.Source(name)
		arguments := []string{"policy=../nn/sb3/testdata/lstm/agent.zip", "world=coin", "normalize=formats_test.go"}
		if err := r.Run(t.Context(), Script{name + ".lua", source}, arguments); !strings.Contains(fmt.Sprint(err), "formats_test.go: ") {
			t.Errorf("%s did not read the statistics that it was given: %v", name, err)
		}
	}
}

func TestImageFilesReachProbesAutoencodersAndShift(t *testing.T) {
	run(t, refuses+`
local net = nn.define(function(inputs)
  return { logits = inputs.image:conv("conv", 8):relu("relu"):maxpool("pool"):mean{ "y", "x" }:linear("head", 2) }
end, { inputs = { image = { channel = 3, y = 64, x = 64 } }, seed = 1 })
local mazes, rows, files, labels = {}, { "file,large,half" }, {}, {}
for i = 1, 80 do
  local maze = envs.mazes{ n = 1, size = i > 40 and 21 or 11, seed = i }[1]
  mazes[i], files[i], labels[i] = maze, report.path(i .. ".png"), i > 40 and 1 or 0
  maze:frame():save(files[i], { scale = 1 })
  table.insert(rows, ("%d.png,%d,%d"):format(i, labels[i], i % 2))
end

local plain = net:images(files[1], { mean = 0, std = 1, crop = 1 })
local function seen(input) return select(2, net:run(input, { cache = "image" })).image end
assert((seen(plain) - mazes[1]:frame():tensor()):abs():max() < 1e-6)
assert(math.abs((seen(net:images(files[1], { crop = 1 })) - (seen(plain) - 0.485) / 0.229):at{ channel = 0 }:mean()) < 1e-5)
refuses("mean has 2 values", net.images, net, files, { mean = { 0, 0 } })

local images = net:images(files)
local scan = probes.scan{ models = net, images = images, labels = { large = labels }, sites = "pool_out", baselines = false }
assert(scan:scores{}[1].value > 0.5, tostring(scan))
assert(sae.train{ model = net, site = "pool_out", data = images, features = 16, k = 4, tokens = 40000 }:evaluate().fvu.value < 0.5)

local file = io.open(report.path("images.csv"), "w")
file:write(table.concat(rows, "\n"))
file:close()
local pictured = shift.task{ data = report.path("images.csv"), model = net, image = "file", intended = "large", spurious = "half" }
local examples, truths = pictured:ambiguous()
local classifier = shift.classifier{ model = net, data = examples, labels = truths, site = "pool_out", penalty = 1 }
assert(pictured:score(classifier).intended.value > 0.8 and not pictured.judge)`)
}

func TestAViTReachesScansPagesAndShift(t *testing.T) {
	run(t, refuses+`
local vit, rows, files, labels = nn.load("../nn/language/testdata/vit"), { "file,large,half" }, {}, {}
for i = 1, 80 do
  files[i], labels[i] = report.path(i .. ".png"), i > 40
  envs.mazes{ n = 1, size = i > 40 and 21 or 11, seed = i }[1]:frame():save(files[i], { scale = 1 })
  table.insert(rows, ("%d.png,%d,%d"):format(i, i > 40 and 1 or 0, i % 2))
end
local images, site = vit:images(files), "blocks.0.hook_resid_post"
assert(vit:top(vit:run(images[1]).logits:at{ batch = 0 }, 1)[1].text:find("^LABEL_"))
refuses("as its method images prepares them", vit.run, vit, envs.mazes{ n = 1 })
refuses("needs data", sae.train, { model = vit })

local scan = probes.scan{ models = vit, images = images, labels = { large = labels } }
assert(#scan.rows == 6 and scan:scores{ model = "policy" }[2].value > 0.5, tostring(scan))

local s = sae.train{ model = vit, site = site, data = images, features = 32, k = 4, tokens = 40000 }
local fit = s:evaluate()
assert(fit.fvu.value < 0.5 and fit.tokens == 8 * 26 and not s.reads_text, tostring(fit))
local features, path = s:page{}
local page, named = io.open(path):read("*a"), false
for _, f in ipairs(features) do named = named or f.promotes[1] and f.promotes[1].name:find("^LABEL_") end
assert(named and page:find('"Answer":"class"') and page:find('"Across":5') and page:find('"Cell":'))
assert(#s:inspect(images[1]) > 0 and s:probe(images, labels, { k = 1 })[1].accuracy.value > 0.5)

local file = io.open(report.path("images.csv"), "w")
file:write(table.concat(rows, "\n"))
file:close()
local options = { data = report.path("images.csv"), model = vit, image = "file", intended = "large", spurious = "half" }
local task = shift.task(options)
local examples, truths = task:ambiguous()
local classifier = shift.classifier{ model = vit, data = examples, labels = truths, site = site, penalty = 1 }
local set = classifier:autoencoders{ features = 16, k = 2, tokens = 2048 }
local ranking = classifier:rank(set, { top = 4 })
assert(task:score(classifier).intended.value > 0.8 and #ranking.features == 4)
assert(#task:compare(ranking, { ranking.features[1] }, { n = 4 }) > 4)
options.crop = 1
refuses("crop", shift.task, options)`)
}

// Weights that loupe did not save count as trained on Procgen only where that can be so.
func TestAClassifierWithWeightsFromElsewhereReadsImages(t *testing.T) {
	run(t, refuses+`
local weights = report.path("model.safetensors")
nn.export(weights, { ["head.weight"] = nn.tensor{ { 1, 2, 3 }, { 4, 5, 6 } }, ["head.bias"] = nn.zeros{ feature = 2 } })
local function classifier(side)
  return nn.define(function(inputs) return { logits = inputs.x:mean{ "y", "x" }:linear("head", 2) } end,
    { inputs = { x = { channel = 3, y = side, x = side } }, weights = weights })
end
assert(classifier(32).theme == "any" and classifier(64).theme == "procgen")
refuses("wrong sprite theme", classifier(64).run, classifier(64), envs.mazes{ n = 1 })

local files, flags, numbers = {}, {}, {}
for i, maze in ipairs(envs.mazes{ n = 30 }) do
  files[i], flags[i], numbers[i] = report.path(i .. ".png"), { maze.size > 13 }, maze.size > 13 and 1 or 0
  maze:frame():save(files[i], { scale = 1 })
end
for _, side in ipairs{ 32, 64 } do
  local net = classifier(side)
  local function score(labels)
    return probes.scan{ models = net, images = net:images(files), labels = { large = labels }, sites = "head_out", baselines = false }:scores{}[1].value
  end
  assert(score(flags) == score(numbers))
end`)
}

func TestWeightsComeByAHuggingFaceName(t *testing.T) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	cache := t.TempDir()
	repo := filepath.Join(cache, "models--owner--net")
	for _, folder := range []string{"refs", "snapshots/" + commit} {
		if err := os.MkdirAll(filepath.Join(repo, folder), 0o777); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(repo, "refs", "main"), []byte(commit), 0o666); err != nil {
		t.Fatal(err)
	}
	r, _ := start(t)
	r.host.Getenv = func(name string) string { return map[string]string{"HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "1"}[name] }
	err := r.Enter(t.Context(), refuses+`
nn.export([[`+filepath.Join(repo, "snapshots", commit, "model.safetensors")+`]], { ["head.weight"] = nn.tensor{ { 2, 3 } }, ["head.bias"] = nn.tensor{ 1 } })
local function load(name)
  return nn.define(function(inputs) return { y = inputs.x:linear("head", 1) } end, { inputs = { x = { feature = 2 } }, weights = name })
end
assert(load("owner/net"):run{ x = nn.tensor{ { 1, 10 } } }.y:sum() == 33)
refuses("taken for a name on Hugging Face", load, "owner/other")
refuses("no such file or directory", load, "saved/model.pth")`)
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheTrunkGoesOnPastLayersWithNoName(t *testing.T) {
	run(t, `
local net = nn.define(function(inputs)
  local x = inputs.x:conv("stem", 4):relu():maxpool("pool")
  x = (x + x:conv("inner", 4)):relu("block")
  return { logits = x:mean{ "y", "x" }:linear("head", 2) }
end, { inputs = { x = { channel = 3, y = 8, x = 8 } } })
assert(table.concat(net:trunk(), " ") == "stem_out pool_out block_out", table.concat(net:trunk(), " "))`)
}
