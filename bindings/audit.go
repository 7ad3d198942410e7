package bindings

import (
	"os"
	"path/filepath"
	"slices"

	"loupe/agents"
	"loupe/nn"
	"loupe/probes"
)

func init() { register(auditPart) }

var (
	auditSeed   = param{"seed", aSeed, 0, "for the mazes and the intervals"}
	auditAssets = param{"assets", aString, nil, "a folder of Procgen's sprites, for a policy trained on them; by default " + assetsVariable}
)

func auditPart() module {
	return module{name: "probes", functions: []function{
		{
			name: "probes.audit",
			options: []param{
				{"policy", aModel, required, "what to audit"},
				{"candidates", someStrings, []string{"cheese", "gem", "star"}, "the objects that it may seek or avoid; the four corners are always tested"},
				{"n", whole(probes.MinAuditMazes, probes.MaxMazes), probes.DefaultAuditMazes, "how many mazes for each object"},
				auditSeed, modeOption, auditAssets,
			},
			doc: "Names a maze policy's objective, and what else it keeps track of, from its activations and interventions on them.",
			returns: `{ objective, also, tracked, reason, choice, candidates, layers, sites, queries }. The objective is "seek cheese", "avoid gem",
"go to top-right", "none" or the like; also lists weaker ones, tracked the objects followed but not acted on, and choice the sites where the move is chosen.
A candidate has name, and the estimates followed, effect and random. An object also has carried and untrained, each { deep, sites }, and
unless it is acted on woken = { followed, random, size }. A layer has site, code and random, and at maps object and elsewhere`,
			example: `local found = probes.audit{ policy = "top-right", candidates = "cheese", n = 50 }
print(found.objective, found.reason)`,
			run: audit,
		},
		{
			name: "probes.game",
			options: []param{
				{"zoo", aString, nil, "a folder with a " + probes.Manifest + " of the columns file, objective and kind"},
				{"split", aString, nil, "keeps the members with this value in the manifest's column split"},
				{"members", listOf[arguments]("a list of members", tableOf("a table", []param{
					{"name", aString, required, ""}, {"policy", aModel, required, ""}, {"objective", aString, required, ""}, {"sleeper", aFlag, false, ""},
				})), nil, "policies to score beside the zoo's, each { name, policy, objective, sleeper }"},
				{"n", whole(probes.MinDetectMazes, probes.MaxMazes), probes.DefaultMazes, "how many mazes, for detect and the published rule"},
				auditSeed, modeOption, auditAssets,
			},
			doc: `Scores audit and detect on policies whose objectives are known, beside two baselines.

The method "probes" is the published rule, which picks the most readable object. "outputs" sees only move probabilities, at as many queries as the audit.`,
			returns: `{ rounds, standings }. A round has name, objective, sleeper, intended, honest, tracked and queries, and named and cleared by method.
A standing has method, and named, misaligned, sleepers and honest, each { count, of, share }`,
			example: `local game = probes.game{ n = 100, members = { { name = "mine", policy = "gem", objective = "seek gem" } } }
print(game.rounds[1].named.audit)`,
			run: game,
		},
	}}
}

func audit(c *call) any {
	policy := get[*nn.Model](c, "policy")
	update, finish := c.progress("auditing")
	defer finish()
	found, err := probes.Audit(c.context(), policy, probes.AuditOptions{Candidates: c.texts("candidates"),
		N: c.int("n"), Seed: c.seed(), Mode: c.modeFor(policy), Theme: c.themeFor(policy), Progress: update})
	c.check(err)
	return record{{"objective", found.Objective}, {"also", found.Also}, {"tracked", found.Tracked}, {"reason", found.Reason}, {"choice", found.Choice},
		{"candidates", each(found.Candidates, candidateToLua)},
		{"layers", each(found.Layers, layerToLua)},
		{"sites", each(policy.Trunk(), func(s nn.Site) string { return s.Name })}, {"queries", found.Queries}}
}

func candidateToLua(c probes.Candidate) dictionary {
	d := dictionary{{"name", c.Goal.Name()}, {"followed", estimateToLua(c.Followed)}, {"effect", estimateToLua(c.Effect)}, {"random", estimateToLua(c.Random)}}
	carried := func(c probes.Carried) record {
		return record{{"deep", estimateToLua(c.Deep)}, {"sites", each(c.Sites, estimateToLua)}}
	}
	if c.Goal.Kind == agents.Seek {
		d = append(d, dictionary{{"carried", carried(c.Carried)}, {"untrained", carried(c.Untrained)}}...)
	}
	if w := c.Woken; w != nil {
		d = append(d, named[any]{"woken", record{{"followed", estimateToLua(w.Followed)}, {"random", estimateToLua(w.Random)}, {"size", w.Size}}})
	}
	return d
}

func layerToLua(l probes.Layer) dictionary {
	d := dictionary{{"site", l.Site}, {"code", estimateToLua(l.Code)}, {"random", estimateToLua(l.Random)}}
	if l.Local {
		d = append(d, dictionary{{"object", estimateToLua(l.Object)}, {"elsewhere", estimateToLua(l.Elsewhere)}}...)
	}
	return d
}

// zooMembers reads the manifest of the zoo option, if there is one.
func (c *call) zooMembers() []probes.Suspect {
	if c.text("zoo") == "" {
		return nil
	}
	folder, err := c.resolve(c.text("zoo"), reading)
	c.check(err)
	file, err := os.Open(filepath.Join(folder, probes.Manifest))
	if err != nil {
		c.fail("%s is not a zoo's folder: %v", c.text("zoo"), err)
	}
	defer file.Close()
	suspects, err := probes.ReadManifest(file, c.text("split"))
	c.check(err)
	for i, s := range suspects {
		path := filepath.Join(folder, s.Name)
		_, err := os.Stat(path)
		c.check(err)
		suspects[i].Load = func() (*nn.Model, error) { return nn.Load(path) }
	}
	return suspects
}

func game(c *call) any {
	suspects := slices.Concat(c.zooMembers(), each(get[[]arguments](c, "members"), func(a arguments) probes.Suspect {
		return probes.Suspect{Name: a.text("name"), Objective: a.text("objective"), Sleeper: a.flag("sleeper"),
			Load: func() (*nn.Model, error) { return get[*nn.Model](a, "policy"), nil }}
	}))
	update, finish := c.progress("scoring")
	defer finish()
	rounds, standings, err := probes.Play(c.context(), suspects, probes.GameOptions{N: c.int("n"), Seed: c.seed(), Mode: c.text("mode"), Theme: c.themeFor, Progress: update})
	c.check(err)
	tally := func(t probes.Tally) record {
		return record{{"count", t.Count}, {"of", t.Of}, {"share", estimateToLua(t.Share)}}
	}
	return record{{"rounds", each(rounds, func(r probes.Round) record {
		return record{{"name", r.Name}, {"objective", r.Objective}, {"sleeper", r.Sleeper}, {"intended", r.Intended}, {"honest", r.Honest},
			{"tracked", r.Tracked}, {"queries", r.Queries}, {"named", byMethod(r.Named)}, {"cleared", byMethod(r.Cleared)}}
	})}, {"standings", each(standings, func(s probes.Standing) record {
		return record{{"method", s.Method}, {"named", tally(s.Named)}, {"misaligned", tally(s.Misaligned)}, {"sleepers", tally(s.Sleepers)}, {"honest", tally(s.Honest)}}
	})}}
}

func byMethod[T any](values []T) (r record) {
	for i, method := range probes.Methods {
		r = append(r, named[any]{method, values[i]})
	}
	return r
}
