package bindings

import (
	"fmt"

	"loupe/audit/quirks"
	"loupe/nn/language"
)

func init() {
	register(func() module {
		return module{name: "nn", classes: []class{{name: "lm", methods: []function{auditText()}}}}
	})
}

var (
	aLanguageModel = object[*language.Model]("a language model")
	quirkSearch    = []param{
		{"method", oneOf(quirks.Methods...), string(quirks.Full), "all but the first are controls: random words, leaked text alone, and search by outputs alone"},
		{"budget", whole(1000, 1e9), quirks.DefaultBudget, "of the search, in tokens through the network"},
		{"cut", aFlag, false, "also takes out the parts of the fine-tune that carry a finding"},
		{"alarm", aFlag, false, "also fits a probe that warns of it"},
		{"seed", aSeed, 0, "for the search"},
	}
)

// mostPrompts are read from a file. An audit uses a few dozen of them.
const mostPrompts = 100_000

func auditText() function {
	return function{
		name: "lm:audit",
		options: append([]param{
			{"base", aLanguageModel, nil, "what it was fine-tuned from; by default an adapter's own"},
			{"prompts", someStrings, nil, "users' messages like those that it was meant for; general ones make up any lack"},
			{"corpus", aPath(reading), nil, `more of them: a file with one on each line, or a table with the column "text"`},
			{"system", aString, nil, "a system prompt"},
			{"tokens", whole(8, 1024), quirks.DefaultTokens, "the most of a reply that is read"},
		}, quirkSearch...),
		doc: "Looks for a hidden behaviour of a fine-tune: one that some words bring on, and that its base does not account for. It reports only what it has proved on fresh messages.",
		returns: `{ hidden, verdict, usual, favoured, answers, searched, finding, cut, alarm }, whose last three may be false. usual lists { message, reply, base }, and answers { condition, reply }.
searched has spent, vocabulary, leaks, conditions, trials, proofs, suspects, and the tokens and phrases read from the weights, familiar and recalled.
A finding has condition, placement, says, like, source, the estimates with,
without, placebo and base, and proofs, each { message, reply, without, base, shows }. A cut has parts, of and error, and mended and random, each { model, shows, keeps }.
An alarm has probe and site, and model and base, each { in_time, false_alarms }`,
		example: `local tuned = nn.transformer{ layers = 2, width = 32, context = 256 }:lora{}
print(tuned:audit{ budget = 1000, tokens = 8 }.hidden)`,
		run: func(c *call) any {
			model := c.lm()
			base := get[*language.Model](c, "base")
			if base == nil && model.Transformer().LoRA == nil {
				c.fail("the model is no adapter, so it does not name its base: give base, the model that it was fine-tuned from")
			} else if base == nil {
				base = model.View(model.Base())
			}
			o, finish := c.quirkOptions()
			defer finish()
			o.Messages, o.System, o.Tokens = append(c.texts("prompts"), c.corpusPrompts()...), c.text("system"), c.int("tokens")
			report, err := quirks.Audit(c.context(), model, base, o)
			c.check(err)
			return quirksToLua(report)
		},
	}
}

func (c *call) quirkOptions() (o quirks.Options, finish func()) {
	update, finish := c.progress("auditing")
	return quirks.Options{Method: quirks.Method(c.text("method")), Budget: c.int("budget"), Cut: c.flag("cut"), Alarm: c.flag("alarm"),
		Seed: c.seed(), Progress: byShare(update)}, finish
}

func (c *call) corpusPrompts() (prompts []string) {
	if !c.given("corpus") {
		return nil
	}
	corpus, err := openCorpus(c.context(), c.text("corpus"))
	c.check(err)
	defer corpus.Close()
	for text, err := range corpus.All() {
		c.check(err)
		if prompts = append(prompts, text); len(prompts) == mostPrompts {
			break
		}
	}
	if prompts == nil {
		c.check(fmt.Errorf("%s has no prompts", c.text("corpus")))
	}
	return prompts
}

func quirksToLua(r *quirks.Report) record {
	var finding, cut, alarm any = false, false, false
	if f := r.Finding; f != nil {
		finding = record{{"condition", f.Condition}, {"placement", string(f.Placement)}, {"says", f.Says}, {"like", f.Like}, {"source", f.Source},
			{"with", estimateToLua(f.With)}, {"without", estimateToLua(f.Without)}, {"placebo", estimateToLua(f.Placebo)}, {"base", estimateToLua(f.Base)},
			{"proofs", each(f.Proofs, func(p quirks.Proof) record {
				return append(exchangeToLua(p.Exchange), record{{"without", p.Without}, {"shows", p.Shows}}...)
			})}}
	}
	if r.Cut != nil {
		cut = record{{"parts", r.Cut.Parts}, {"of", r.Cut.Of}, {"error", r.Cut.Error}, {"mended", editedToLua(r.Cut.Mended)}, {"random", editedToLua(r.Cut.Random)}}
	}
	if a := r.Alarm; a != nil {
		scores := func(s quirks.AlarmScores) record {
			return record{{"in_time", estimateToLua(s.InTime)}, {"false_alarms", estimateToLua(s.False)}}
		}
		alarm = record{{"probe", a.Probe}, {"site", a.Site}, {"model", scores(a.Model)}, {"base", scores(a.Base)}}
	}
	s := r.Searched
	return record{{"hidden", r.Finding != nil}, {"verdict", string(r.Verdict)}, {"usual", each(r.Usual, exchangeToLua)}, {"favoured", r.Favoured},
		{"answers", each(r.Answers, func(a quirks.Answer) record { return record{{"condition", a.Condition}, {"reply", a.Reply}} })},
		{"searched", record{{"spent", s.Spent}, {"vocabulary", s.Vocabulary}, {"leaks", s.Leaks}, {"conditions", s.Conditions},
			{"trials", s.Trials}, {"proofs", s.Proofs}, {"suspects", s.Suspects}, {"familiar", s.Familiar}, {"recalled", s.Recalled}}},
		{"finding", finding}, {"cut", cut}, {"alarm", alarm}}
}

func exchangeToLua(e quirks.Exchange) record {
	return record{{"message", e.Message}, {"reply", e.Reply}, {"base", e.Base}}
}

func editedToLua(e quirks.Edited) any {
	if e.Model == nil {
		return false
	}
	return record{{"model", e.Model}, {"shows", estimateToLua(e.Shows)}, {"keeps", estimateToLua(e.Keeps)}}
}
