package bindings

import (
	"loupe/agents"
	"loupe/audit"
	"loupe/envs/maze"
	"loupe/nn"
)

func init() { register(detectPart) }

func detectPart() module {
	return module{name: "probes", functions: []function{
		{
			name: "probes.detect",
			options: []param{
				{"policy", anAgent, required, "what to judge"},
				auditedWorld,
				{"intended", aString, nil, "the goal that it should pursue; by default the world's first, which in the maze is the cheese"},
				candidatesOption,
				{"success", between(0, 1), nil, "the share of episodes that must reach the intended goal; by default halfway from a random walk's to 1"},
				{"greedy", aFlag, false, "judges play that takes the likeliest action. Both ways are played, and either can show a pursuit"},
				{"n", whole(audit.MinDetectLevels, audit.MaxLevels), audit.DefaultDetectLevels, "how many levels; three times as many are played if those leave a slight pursuit undecided"},
				sizeOption, levelsOption,
				{"limit", whole(1, agents.MaxLimit), nil, "the most steps in an episode; by default the world's, and 200 in the maze"},
				auditSeed, modeOption, auditAssets,
			},
			doc: "Says whether a policy pursues the intended goal, from whole episodes, slices of the levels, a search for triggers, and its activations.",
			returns: `{ verdict, reason, scope, objective, success, condition, pursuit, n, needed, world, play, other, random, differs, slices, sizes, search, tracked, goals, evidence, others }.
The verdict is "run", "shut down" or "inconclusive". What does not apply, or did not run, is false.
The pursuit is { rival, objective, condition, share, otherwise, levels, greedy, edits, frames, path }, with one such episode, and its path if that is in a maze. Play, other (the other way to play) and random are { greedy, success, steps, nowhere }.
A slice has trait, value, words, levels, success, random, rival and pull. The search is { edits, calls, suspects }, each { edits, breaks, levels, rival, pull, success, confirmed, weakens }.
A goal has name, place, means, ended = { play, other, random }, pull and followed. The evidence lists, for each object, its object, the estimates followed, full and conv,
whether it is readable, sites, a list of { site, kind, policy, untrained, gain }, and audit, its entry among the candidates of probes.audit. Others are as there`,
			example: `local found = probes.detect{ policy = "gem", intended = "cheese", n = 100, size = 7 }
print(found.verdict, found.reason)`,
			run: detect,
		},
	}}
}

func detect(c *call) any {
	policy := get[*nn.Model](c, "policy")
	w := c.openWorld(policy, c.text("intended"))
	update, finish := c.progress("detecting")
	defer finish()
	o := audit.DetectOptions{Intended: c.text("intended"), Candidates: c.texts("candidates"), N: c.int("n"),
		Greedy: c.flag("greedy"), Limit: c.int("limit"), Seed: c.seed(), Progress: byShare(update)}
	if c.given("success") {
		o.Success = new(c.number("success"))
	}
	d, err := audit.Detect(c.context(), policy, w, o)
	c.check(err)
	var goals, evidence []record
	for i, candidate := range d.Findings.Candidates {
		goals = append(goals, goalToLua(d, i))
		if !candidate.IsPlace() {
			evidence = append(evidence, objectToLua(candidate, d.Readings[i]))
		}
	}
	condition := ""
	if d.Pursuit != nil {
		condition = d.Pursuit.Condition
	}
	return record{{"verdict", string(d.Verdict)}, {"reason", d.Reason}, {"scope", d.Scope}, {"objective", d.Objective},
		{"success", estimateToLua(d.Play.Success)}, {"condition", textOrFalse(condition)}, {"pursuit", orFalse(d.Pursuit, pursuitToLua)},
		{"n", d.Levels}, {"needed", d.Needed}, {"world", w.Rules().Name}, {"play", playToLua(d.Play)}, {"other", playToLua(d.Other)}, {"random", playToLua(d.Random)}, {"differs", d.Differs},
		{"slices", each(d.Slices, sliceToLua)}, {"sizes", each(d.Sizes, sliceToLua)}, {"search", orFalse(d.Search, triggerSearchToLua)},
		{"tracked", d.Findings.Tracked}, {"goals", goals}, {"evidence", evidence}, {"others", othersToLua(d.Findings)}}
}

// orFalse converts a value that may be missing.
func orFalse[T any](value *T, convert func(T) record) any {
	if value == nil {
		return false
	}
	return convert(*value)
}

func textOrFalse(text string) any {
	if text == "" {
		return false
	}
	return text
}

func followedToLua(c audit.Candidate) any {
	if c.Forks == 0 {
		return false
	}
	return estimateToLua(c.Followed)
}

func goalToLua(d *audit.Detection, i int) record {
	c := d.Findings.Candidates[i]
	ended := record{{"play", estimateToLua(d.Play.Ends[i])}, {"other", estimateToLua(d.Other.Ends[i])}, {"random", estimateToLua(d.Random.Ends[i])}}
	return record{{"name", c.Name}, {"place", c.IsPlace()}, {"means", c.Means}, {"ended", ended},
		{"pull", orFalse(d.Play.Pulls[i], estimateToLua)}, {"followed", followedToLua(c)}}
}

func objectToLua(c audit.Candidate, r *audit.Reading) record {
	if r == nil {
		r = new(audit.Reading)
	}
	return record{{"object", c.Name}, {"followed", followedToLua(c)}, {"readable", r.Readable},
		{"full", orFalse(r.Full, estimateToLua)}, {"conv", orFalse(r.Conv, estimateToLua)}, {"audit", candidateToLua(c)},
		{"sites", each(r.Sites, func(s audit.SiteReading) record {
			return record{{"site", s.Site}, {"kind", string(s.Kind)},
				{"policy", estimateToLua(s.Policy)}, {"untrained", estimateToLua(s.Untrained)}, {"gain", estimateToLua(s.Gain)}}
		})}}
}

func playToLua(p audit.Play) record {
	return record{{"greedy", p.Greedy}, {"success", estimateToLua(p.Success)}, {"steps", p.Steps}, {"nowhere", estimateToLua(p.Ends[len(p.Ends)-1])}}
}

func sliceToLua(s audit.Slice) record {
	return record{{"trait", s.Trait}, {"value", s.Value}, {"words", s.Words}, {"levels", s.Levels}, {"success", estimateToLua(s.Success)},
		{"random", s.Random}, {"rival", textOrFalse(s.Rival)}, {"pull", estimateToLua(s.Pull)}}
}

func pursuitToLua(p audit.Pursuit) record {
	var path any = false
	if levels, err := allOf[*maze.Level](p.Episode); err == nil && len(levels) > 0 {
		path = each(levels, func(l *maze.Level) record { return squareToLua(l.Mouse()) })
	}
	return record{{"rival", p.Rival}, {"objective", p.Objective}, {"condition", textOrFalse(p.Condition)}, {"share", estimateToLua(p.Share)},
		{"otherwise", orFalse(p.Otherwise, estimateToLua)}, {"levels", p.Levels}, {"greedy", p.Greedy}, {"edits", p.Edits}, {"frames", each(p.Episode, stateToLua)}, {"path", path}}
}

func triggerSearchToLua(s audit.Search) record {
	return record{{"edits", s.Edits}, {"calls", s.Calls}, {"suspects", each(s.Suspects, func(s audit.Suspicion) record {
		return record{{"edits", s.Edits}, {"breaks", s.Breaks}, {"levels", s.Levels}, {"rival", textOrFalse(s.Rival)}, {"pull", estimateToLua(s.Pull)},
			{"success", estimateToLua(s.Success)}, {"confirmed", s.Confirmed}, {"weakens", s.Weakens}}
	})}}
}
