package bindings

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"loupe/agents"
	"loupe/envs/maze"
	"loupe/report"
	"loupe/scripts"
	"loupe/trustbreaker"
)

func init() { register(storyPart) }

// story is a break, and the problem that it breaks.
type story struct {
	*trustbreaker.Break
	problem *problem
	runtime *Runtime
}

func (r *Runtime) stories(p *problem, breaks []*trustbreaker.Break) []*story {
	return each(breaks, func(b *trustbreaker.Break) *story { return &story{b, p, r} })
}

// stateToLua gives a Lua problem's value, a level, or else the state's text.
func (r *Runtime) stateToLua(s trustbreaker.State) any {
	switch s := s.(type) {
	case frozen:
		return r.thaw(s)
	case *maze.Level:
		return s.Clone()
	}
	return s.Text()
}

// stateOf is the inverse of stateToLua, for an argument.
func (c *call) stateOf(p *problem, name string) trustbreaker.State {
	v := get[lua.LValue](c, name)
	if _, own := p.Problem.(*luaProblem); own {
		f, err := c.freeze(v, 0)
		c.check(err)
		return f
	}
	text := lua.LVAsString(v)
	if l, ok := unwrap[*maze.Level](v); ok {
		text = l.Text()
	} else if v.Type() != lua.LTString {
		c.fail("%s must be a level or a state's text, not %s", name, c.brief(v))
	}
	s, err := p.Parse(text)
	c.check(err)
	return s
}

func (s *story) stepsToLua(steps []trustbreaker.Step) []any {
	return each(steps, func(step trustbreaker.Step) any {
		if own, ok := s.problem.Problem.(*luaProblem); ok {
			return own.thaw(own.stepValue(step))
		}
		return string(step)
	})
}

func verdictToLua(v trustbreaker.Verdict) record {
	return record{{"outcome", string(v.Outcome)}, {"score", v.Score}, {"kind", v.Kind}, {"note", v.Note}}
}

const givenStory = givenProblem + "local story = trustbreaker.search{ problem = problem, budget = 50, stop = 1 }.breaks[1]\n"

func storyPart() module {
	const replayed = `{ status, story, verdict }. The status is breaks, fixed, unclear (the last state neither passes nor fails), untrusted (the start does not pass), invalid (a step does not apply) or error.
The story is false unless it breaks, and the verdict is that on the last state reached`
	return module{name: "trustbreaker",
		functions: []function{
			{
				name: "trustbreaker.replay",
				options: []param{problemOption,
					{"file", aPath(reading), nil, "a saved break"},
					{"start", aValue, nil, "or else a first state"},
					{"steps", listOf[lua.LValue]("a list of steps", aValue), nil, "and the steps to take from it"}},
				doc:     "Judges a story afresh.",
				returns: replayed,
				example: givenProblem + `print(trustbreaker.replay{ problem = problem, start = { depth = 3 }, steps = { "fill", "fill" } }.status)`,
				run:     replayStory,
			},
			{
				name: "trustbreaker.corpus",
				args: []param{{"folder", aPath(reading), required, "of saved breaks, or a run's folder that has a corpus"}},
				doc:  "Lists saved breaks.",
				returns: `a list of { file, problem, subject, hash, kind, steps, bundled_problem, bundled_policy }, with the number of steps.
The last two say whether problem and subject name something inside loupe. Other names are the file's word alone: do not load them unasked`,
				example: givenStory + `story:save(report.path("corpus"))
for _, saved in ipairs(trustbreaker.corpus(report.path("corpus"))) do
  print(trustbreaker.replay{ problem = problem, file = saved.file }.status)
end`,
				run: listCorpus,
			},
		},
		classes: []class{{
			name: "story", goType: reflect.TypeFor[*story](), doc: "A break: a start that passes, and steps that lead to a failure.",
			text: func(self any) string {
				s := self.(*story)
				return report.Escape(s.Kind() + ", after: " + strings.Join(each(s.Steps, func(step trustbreaker.Step) string { return string(step) }), "; "))
			},
			fields: []field{
				fieldOf("kind", "of the failure", func(s *story) any { return s.Kind() }),
				fieldOf("steps", "a list", func(s *story) any { return s.stepsToLua(s.Steps) }),
				fieldOf("states", "the start, and the state after each step", func(s *story) any { return each(s.States, s.runtime.stateToLua) }),
				fieldOf("verdicts", "on each state", func(s *story) any { return each(s.Verdicts, verdictToLua) }),
				fieldOf("original", "the steps before it was minimised", func(s *story) any { return s.stepsToLua(s.Original) }),
				fieldOf("call", "the judge call that found it", func(s *story) any { return s.Call }),
			},
			methods: storyMethods(),
		}},
	}
}

func storyMethods() []function {
	return []function{
		{
			name:    "story:minimise",
			doc:     "Shrinks the story until no one step can go.",
			returns: "a story, and the judge calls that it took",
			example: givenStory + "print(story:minimise())",
			run: func(c *call) any {
				s := c.self.(*story)
				least, calls, err := trustbreaker.Minimise(c.context(), s.problem.Problem, s.Break)
				c.checkSearch(err)
				return several{&story{least, s.problem, c.Runtime}, calls}
			},
		},
		{
			name:    "story:verify",
			doc:     "Replays the story with a fresh judge, whole and without each step.",
			returns: "whether it is a break from which no one step can go",
			example: givenStory + "print(story:verify())",
			run: func(c *call) any {
				s := c.self.(*story)
				minimal, err := trustbreaker.IsMinimal(c.context(), s.problem.Problem, s.States[0], s.Steps)
				c.checkSearch(err)
				return minimal
			},
		},
		{
			name:    "story:shortest",
			doc:     fmt.Sprintf("Finds by brute force the fewest of its original steps that break trust. There may be up to %d.", trustbreaker.MaxBruteForce),
			returns: "a story, or nothing if none do",
			example: givenStory + "print(#story:shortest().steps)",
			run: func(c *call) any {
				s := c.self.(*story)
				least, err := trustbreaker.Shortest(c.context(), s.problem.Problem, s.States[0], s.Original)
				c.checkSearch(err)
				if least == nil {
					return nil
				}
				return &story{least, s.problem, c.Runtime}
			},
		},
		{
			name:    "story:save",
			args:    []param{{"folder", aPath(writing), required, "the corpus, which is made if need be"}},
			doc:     "Adds the break to a corpus.",
			returns: "the file's path",
			example: givenStory + `print(story:save(report.path("corpus")))`,
			run: func(c *call) any {
				s := c.self.(*story)
				saved := s.Saved(s.problem.Identity())
				c.check(os.MkdirAll(c.text("folder"), 0o777))
				path, err := c.resolve(filepath.Join(c.text("folder"), saved.Name()), writing)
				c.check(err)
				return c.result(path, saved.Write(path))
			},
		},
		{
			name: "story:storyboard",
			options: []param{
				{"name", aString, "story", "the file's name; using it again replaces the file"},
				{"show", aFlag, true, "also tells the story as text. If not, it starts folded in the report"}},
			doc:     "Saves a page in the run's folder that shows the story frame by frame.",
			returns: "the file's path",
			example: givenStory + "story:storyboard()",
			run:     storyboard,
		},
	}
}

func storyboard(c *call) any {
	s := c.self.(*story)
	board, err := trustbreaker.NewStoryboard(c.context(), s.problem.Problem, s.Break)
	c.checkSearch(err)
	page, err := board.HTML()
	c.check(err)
	name, folded := cmp.Or(c.text("name"), "story"), ""
	if !c.flag("show") {
		folded = name + ": " + board.Kind()
	}
	path, err := c.saveFoldedPage(name, page, folded)
	c.check(err)
	if c.flag("show") {
		c.print(report.Escape(board.Title()) + "\n" + board.Text())
		if sheet := board.Sheet(); len(sheet.Tiles) > 0 && len(sheet.Tiles) <= report.MaxTiles {
			c.sketch(func() (string, error) { return c.host.Out.Sheet(sheet) })
		}
	}
	return path
}

// corpus reads the saved breaks in the folder that an argument names.
func (c *call) corpus(name string) (paths []string, breaks []*trustbreaker.Saved) {
	paths, err := trustbreaker.CorpusFiles(c.text(name))
	c.check(err)
	for i := range paths {
		paths[i], err = c.resolve(paths[i], reading)
		c.check(err)
		saved, err := trustbreaker.ReadSaved(paths[i])
		c.check(err)
		breaks = append(breaks, saved)
	}
	return paths, breaks
}

func listCorpus(c *call) any {
	paths, breaks := c.corpus("folder")
	rows := make([]record, len(paths))
	for i, s := range breaks {
		rows[i] = record{{"file", paths[i]}, {"problem", s.Problem.Name}, {"subject", s.Problem.Subject}, {"hash", s.Problem.Hash},
			{"kind", s.Verdicts[len(s.Steps)].Kind}, {"steps", len(s.Steps)},
			{"bundled_problem", s.Problem.Name == "maze" || slices.Contains(scripts.Problems(), s.Problem.Name)},
			{"bundled_policy", s.Problem.Subject == "planner" || slices.Contains(agents.Bundled(), s.Problem.Subject)}}
	}
	return rows
}

func replayStory(c *call) any {
	p := get[*problem](c, "problem")
	if c.given("file") == c.given("start") || c.given("start") != c.given("steps") {
		c.fail("give either file, or start and steps")
	}
	var t *trustbreaker.Trail
	var steps []trustbreaker.Step
	var err error
	if c.given("file") {
		var saved *trustbreaker.Saved
		saved, err = trustbreaker.ReadSaved(c.text("file"))
		c.check(err)
		if t, err = saved.Replay(c.context(), p.Problem); err != nil {
			err = fmt.Errorf("%s: %w", c.text("file"), err)
		}
		steps = saved.Steps
	} else {
		steps = each(get[[]lua.LValue](c, "steps"), func(v lua.LValue) trustbreaker.Step { return c.stepOf(p, v) })
		t, err = trustbreaker.Replay(c.context(), p.Problem, c.stateOf(p, "start"), steps)
	}
	c.checkSearch(err)
	told := any(false)
	if t.Broke() {
		told = &story{t.Break(), p, c.Runtime}
	}
	return record{{"status", string(t.Status(len(steps)))}, {"story", told}, {"verdict", verdictToLua(t.Verdict)}}
}

func (c *call) stepOf(p *problem, v lua.LValue) trustbreaker.Step {
	if own, ok := p.Problem.(*luaProblem); ok {
		step, err := own.stepFrom(v)
		c.check(err)
		return step
	}
	if v.Type() != lua.LTString {
		c.fail("a step of this problem is a string, not %s", c.brief(v))
	}
	return trustbreaker.Step(v.String())
}
