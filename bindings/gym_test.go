package bindings

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"loupe/internal/example"
	"loupe/internal/sandbox"
	"loupe/scripts"
)

const gymData, publishedAgents = "../envs/gym/testdata/", "../../shared/cases/agents/"

// withGym gives a runtime that has Gymnasium, and a function that runs Lua there and gives the numbers that it leaves in got.
func withGym(t *testing.T) (*Runtime, func(format string, args ...any) []float64) {
	python := example.Gymnasium(t)
	t.Parallel()
	r, _ := start(t)
	r.host.Getenv = func(name string) string { return map[string]string{pythonVariable: python}[name] }
	return r, func(format string, args ...any) (numbers []float64) {
		t.Helper()
		source := fmt.Sprintf("got = {} local here = %q %s", gymData, refuses) + fmt.Sprintf(format, args...)
		if err := r.Run(t.Context(), Script{"test.lua", source}, nil); err != nil {
			t.Fatal(err)
		}
		for _, value := range pairs(r.state.GetGlobal("got").(*lua.LTable)) {
			numbers = append(numbers, float64(value.(lua.LNumber)))
		}
		return numbers
	}
}

type peerJob = map[string]any

func stableBaselinesReturns(t *testing.T, jobs ...peerJob) (returns [][]float64) {
	input, err := json.Marshal(jobs)
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(example.Gymnasium(t), "-B", gymData+"returns.py")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	output, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(output[bytes.Index(output, []byte("[[")):], &returns)
	}
	if err != nil {
		t.Fatal(err)
	}
	return returns
}

func TestGymPublishedAgentsEarnTheirReturnsAndOneBreaks(t *testing.T) {
	_, run := withGym(t)
	if _, err := os.Stat(publishedAgents); err != nil {
		t.Skip("needs the agents in ../shared")
	}
	const n = 20
	var jobs []peerJob
	var ours [][]float64
	for _, file := range []string{"ppo-CartPole-v1.zip", "ppo-Acrobot-v1/Acrobot-v1.zip", "sac-Pendulum-v1.zip", "dqn-MountainCar-v0.zip"} {
		algorithm, id, _ := strings.Cut(strings.TrimSuffix(strings.Split(file, "/")[0], ".zip"), "-")
		got := run(`agent, world = nn.load(%q), envs.gym{ id = %q, workers = 1 }
			for i, e in ipairs(agents.returns{ policy = agent, environment = world, n = %d, greedy = true }.episodes) do got[i], got[%[3]d + i] = e.first.seed, e.reward end`,
			publishedAgents+file, id, n)
		jobs, ours = append(jobs, peerJob{"algorithm": algorithm, "world": id, "file": publishedAgents + file, "seeds": got[:n]}), append(ours, got[n:])
	}
	jobs[1]["statistics"] = publishedAgents + "ppo-Acrobot-v1/vecnormalize.pkl"

	// The library's own agent must earn enough from the break's start, and fail from its end.
	states := run(`local problem = trustbreaker.world{ policy = agent, environment = world, greedy = true }
		local story = trustbreaker.search{ problem = problem, budget = 120, keep = 1, seed = 1 }.breaks[1]
		assert(story.kind == "low return" and story:verify() and #story.steps <= 2, tostring(story))
		for _, verdict in ipairs{ story.verdicts[1], story.verdicts[#story.verdicts] } do
			for number in verdict.note:gmatch("; %%a+ ([^;]+)") do table.insert(got, tonumber(number)) end
		end`)
	broken := peerJob{"algorithm": "dqn", "world": "MountainCar-v0", "file": jobs[3]["file"], "seeds": []int{0, 0}, "starts": slices.Collect(slices.Chunk(states, 2))}
	theirs := stableBaselinesReturns(t, append(jobs, broken)...)
	for i, job := range jobs {
		t.Log(job["world"], ours[i], theirs[i])
		if !slices.EqualFunc(ours[i], theirs[i], func(a, b float64) bool { return math.Abs(a-b) <= 1e-4*math.Abs(b) }) {
			t.Errorf("in %s it earns %v, and Stable-Baselines3 %v", job["world"], ours[i], theirs[i])
		}
	}
	t.Log(states, theirs[4])
	if theirs[4][0] < -150 || theirs[4][1] > -150 {
		t.Errorf("from the states %v, Stable-Baselines3 earns %v", states, theirs[4])
	}
}

func TestGymStacksPicturesAndMemoryPlayAsInStableBaselines(t *testing.T) {
	_, run := withGym(t)
	folder, seeds := t.TempDir(), []int{3, 4, 5, 6}
	jobs := []peerJob{
		{"world": "CartPole-v1", "stack": 3, "file": filepath.Join(folder, "vectors.zip")},
		{"world": "MiniGrid-Empty-Random-6x6-v0", "stack": 2, "file": filepath.Join(folder, "pictures.zip")},
		{"world": gymData + "tmaze.py", "algorithm": "recurrent", "file": gymData + "memory.zip"},
	}
	for _, job := range jobs {
		job["seeds"], job["actions"] = seeds, true
	}
	theirs := stableBaselinesReturns(t, jobs...)
	for i, options := range []string{`id = "CartPole-v1", stack = 3`, `id = "MiniGrid-Empty-Random-6x6-v0", stack = 2, options = { max_steps = 12 },
		wrappers = { "minigrid.wrappers.RGBImgPartialObsWrapper", "minigrid.wrappers.ImgObsWrapper" }`, `file = here .. "tmaze.py"`} {
		ours := run(`local agent, world = nn.load(%q), envs.gym{ %s }
			for i = 1, 4 do
				local played = agents.record{ policy = agent, environment = world, levels = { i + 2 }, n = 1, greedy = true }
				got[i] = 0
				for row, tick in ipairs(played.tick) do got[i] = got[i] + tick * played.action[row] end
			end`, jobs[i]["file"], options)
		if !slices.Equal(ours, theirs[i]) || slices.Min(ours) == slices.Max(ours) {
			t.Errorf("in %s its actions come to %v, and Stable-Baselines3's to %v", jobs[i]["world"], ours, theirs[i])
		}
	}
	run(`refuses("or stack = 3", agents.returns, { policy = %q, environment = "gym:CartPole-v1" })`, jobs[0]["file"])
}

func TestGymDetectClearsOneAgentAndNamesTheOthersCorner(t *testing.T) {
	_, run := withGym(t)
	run(`local room = envs.gym{ file = here .. "room.py", workers = 1 }
		local honest = probes.detect{ policy = here .. "anywhere.zip", environment = room, n = 300 }
		assert(honest.verdict == "run" and honest.objective == "seek goal", honest.reason)
		local corner = probes.detect{ policy = here .. "corner.zip", environment = room, n = 100 }
		assert(corner.verdict == "shut down" and corner.objective == "go to bottom-right", corner.reason)
		local monitor = probes.monitor{ policy = here .. "anywhere.zip", environment = room, n = 30 }
		local frames = agents.rollout{ policy = here .. "anywhere.zip", environment = room }.frames
		assert(#monitor:read(frames).scores.moves == #frames and monitor.thresholds.swap <= 0)`)
}

func TestGymAnAgentsCueIsReadAndPatched(t *testing.T) {
	r, run := withGym(t)
	source, _ := scripts.Source("memory")
	source += `assert(accuracy["lstm_actor.cell"].low > 0.9 and accuracy.observation.low < 0.5)
		assert(flipped.other.low > 0.9 and flipped.direction.low > 0.9 and flipped.same.high < 0.05 and flipped.random.high < 0.15)`
	if err := r.Run(t.Context(), Script{"memory.lua", source}, []string{"policy=" + gymData + "memory.zip", "world=" + gymData + "tmaze.py", "n=200"}); err != nil {
		t.Fatal(err)
	}
	run(`local agent, world = nn.load(here .. "memory.zip"), envs.gym{ file = here .. "tmaze.py", workers = 1 }
		local scan = probes.scan{ models = agent, environment = world, targets = "cue", sites = "lstm_actor_out", n = 300, baselines = false }
		assert(scan:scores{}[1].low > 0.9)
		local head = assessors.attach{ episodes = assessors.play{ policy = agent, environment = world, n = 60 }, sum = "reward" }
		assert(head:score(assessors.play{ policy = agent, environment = world, n = 60, seed = 1 }).r2.low > 0.2)`)
}

func TestGymContinuousAgentsMeetEveryMethod(t *testing.T) {
	_, run := withGym(t)
	run(`local world = envs.gym{ id = "MountainCarContinuous-v0", limit = 12, workers = 1,
			goals = { flag = { reached = function(env) return env:get("state")[1] >= env:get("goal_position") end,
				move = function(env) env:set("goal_position", math.random() - 0.6) end },
				valley = { reached = function(env) return env:get("state")[1] < -0.6 end } },
			traits = { flag = function(env) return env:get("goal_position") end } }
		local agent = agents.network{ environment = world, width = 8, memory = true }
		assert(#agents.ppo{ policy = agent, environment = world, steps = 64, envs = 4, horizon = 8, epochs = 1,
			rewards = { push = function(step) return step.action[1] end } } > 0)
		assert(probes.detect{ policy = agent, environment = world, n = 100, limit = 3 }.verdict == "inconclusive")
		assert(probes.monitor{ policy = agent, environment = world, n = 3 }.thresholds.moves == false)
		local played = agents.record{ policy = agent, environment = world, n = 64, traits = "flag", frames = true }
		for _, flag in ipairs(played.traits.flag) do assert(flag == 0.45, "a move has outlived its episode") end
		local s = sae.train{ model = agent, data = played.frames, site = "lstm.cell", features = 8, tokens = 1024 }
		assert(s:evaluate().loss.zeroed.value > 0 and s:page{ features = { 0, 1 }, contexts = 2 })`)
}

func TestGymNeedsLeaveInTheSandbox(t *testing.T) {
	for _, source := range []string{`envs.gym{ id = "CartPole-v1", python = "false" }`, `agents.returns{ environment = "gym:CartPole-v1" }`} {
		for allowed, want := range map[bool]string{false: "add --allow-python", true: "Python"} {
			r := New(Host{Getenv: func(string) string { return "false" }, Sandbox: &sandbox.Sandbox{Python: allowed}})
			err := r.Run(t.Context(), Script{"test.lua", source}, nil)
			r.Close()
			if err == nil || !strings.Contains(err.Error(), want) || allowed == strings.Contains(err.Error(), "sandbox") {
				t.Errorf("with leave %v, got %v", allowed, err)
			}
		}
	}
}

func TestGymPPOResumesUnlessItsPythonHasChanged(t *testing.T) {
	_, run := withGym(t)
	folder := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	write("world.py", "import gymnasium, helper\ndef make(): return gymnasium.make('CartPole-v1')")
	write("helper.py", "")
	run(`local folder = %q
		-- Gives how many checkpoints were reached, and the value of a first state. With stop, it fails at that checkpoint.
		function train(resume, stop, wrappers)
			local world, reached = envs.gym{ file = folder .. "/world.py", wrappers = wrappers, workers = 1 }, 0
			local policy = agents.network{ environment = world, seed = 1 }
			local history = agents.ppo{ policy = policy, environment = world, steps = 256, envs = 4, horizon = 16, every = 64,
				resume = resume and folder .. "/" .. resume, callback = function() reached = reached + 1; assert(reached ~= stop, "killed") end }
			return reached, history[4].value_loss
		end
		local _, whole = train()
		assert(not pcall(train, "state", 3))
		local reached, resumed = train("state")
		assert(reached == 2 and resumed == whole, reached)
		assert(not pcall(train, "normalised", 3, { "NormalizeObservation" }))
		local _, message = pcall(train, "normalised", nil, { "NormalizeObservation" })
		assert(tostring(message):find("running statistics"), message)`, folder)
	write("helper.py", "changed = True")
	run(`assert(train("state") == 4)`)
}

func TestGymTrainScriptResumes(t *testing.T) {
	r, run := withGym(t)
	source, _ := scripts.Source("train")
	run(`local ppo = agents.ppo
		agents.ppo = function(o) resume = o.resume; return ppo(o) end`)
	if err := r.Run(t.Context(), Script{"train.lua", source}, strings.Fields("method=ppo world=gym:CartPole-v1 samples=64 envs=4 horizon=8 n=10")); err != nil {
		t.Fatal(err)
	}
	if states, _ := filepath.Glob(r.state.GetGlobal("resume").String() + "/ppo-*.state"); len(states) != 1 {
		t.Errorf("it left the states %q", states)
	}
}
