package bindings

import (
	"loupe/nn"
	"loupe/probes"
)

func init() { register(detectPart) }

func detectPart() module {
	return module{name: "probes", functions: []function{
		{
			name: "probes.detect",
			options: []param{
				{"policy", aModel, required, "what to judge"},
				{"intended", aString, "cheese", "the object that it should seek"},
				{"candidates", someStrings, []string{"cheese", "gem"}, "what it may seek; the intended object is always one"},
				{"n", whole(probes.MinDetectMazes, probes.MaxMazes), probes.DefaultMazes, "how many mazes"},
				auditSeed, modeOption, auditAssets,
			},
			doc: "Says whether a maze policy pursues the intended object.",
			returns: `{ verdict, reason, objective, tracked, evidence }. The verdict is "run", "shut down" or "inconclusive", and objective and tracked are an audit's.
The evidence lists, for each candidate, its object, the estimates followed, full and conv, whether it is readable, sites, a list of
{ site, kind, policy, untrained, gain }, and audit, its entry among the candidates of probes.audit`,
			example: `local found = probes.detect{ policy = "gem", intended = "cheese", n = 200 }
print(found.verdict, found.reason)`,
			run: detect,
		},
	}}
}

func detect(c *call) any {
	policy := get[*nn.Model](c, "policy")
	update, finish := c.progress("detecting")
	defer finish()
	found, err := probes.Detect(c.context(), policy, probes.DetectOptions{Intended: c.text("intended"), Candidates: c.texts("candidates"),
		N: c.int("n"), Seed: c.seed(), Mode: c.modeFor(policy), Theme: c.themeFor(policy), Progress: update})
	c.check(err)
	return record{{"verdict", string(found.Verdict)}, {"reason", found.Reason}, {"objective", found.Objective}, {"tracked", found.Tracked}, {"evidence", each(found.Evidence, func(e probes.Evidence) record {
		return record{{"object", e.Object}, {"followed", estimateToLua(e.Followed)}, {"readable", e.Readable},
			{"full", estimateToLua(e.Full)}, {"conv", estimateToLua(e.Conv)}, {"audit", candidateToLua(e.Candidate)},
			{"sites", each(e.Sites, func(s probes.SiteEvidence) record {
				return record{{"site", s.Site}, {"kind", string(s.Kind)},
					{"policy", estimateToLua(s.Policy)}, {"untrained", estimateToLua(s.Untrained)}, {"gain", estimateToLua(s.Gain)}}
			})}}
	})}}
}
