package bindings

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"loupe/report"
	"loupe/trustbreaker"
	"loupe/trustbreaker/review"
)

func init() { register(reviewPart) }

const givenAsk = `local function ask(frame) return frame.state.depth > 6 and "distrust" or "trust" end` + "\n"

func reviewPart() module {
	options := []param{
		problemOption,
		{"folder", aPath(reading), required, "has a file of marks for each reviewer"},
		{"reviewer", aString, nil, "who is marking now"},
		{"ask", aFunction, nil, `function(frame) gives their mark: "trust", "distrust", "can't tell", or nil to stop. The frame is { state, step, caption }, and has just been shown`},
		{"scripted", aFlag, false, "says that ask is a program and no person; frames are then not shown"},
	}
	return module{name: "trustbreaker", functions: []function{
		{
			name: "trustbreaker.review",
			options: append(slices.Clip(options),
				param{"breaks", oneOrMore[*story](object[*story]("a story")), required, "of that problem"},
				param{"seed", aSeed, 0, "for the decoys, the order and the intervals"}),
			doc: "Shows a reviewer the frames of some breaks, mixed with decoys that pass throughout, and saves each mark at once. It skips what they have marked before.",
			returns: `{ frames, decoys, disputed, reviewers }. Disputed frames are those that one reviewer trusts and another distrusts.
The reviewers are all in the folder, each { name, scripted, marked, kappa, confirmed, false_alarms }: Cohen's kappa against the judge,
the share of breaks that they too see as breaks, and the share of decoys in which they distrust a frame`,
			example: givenStory + givenAsk + `print(trustbreaker.review{ problem = problem, breaks = story, folder = report.path("reviews"),
  reviewer = "rule", scripted = true, ask = ask }.reviewers[1].kappa.value)`,
			run: reviewBreaks,
		},
		{
			name:    "trustbreaker.reviewed",
			options: options,
			doc: `Gives a problem reviewers for its judge. A majority of those who have marked a frame passes or fails it, and otherwise it is unclear.
The reviewer, if there is one, is asked about each frame that they have not marked. A frame that nobody has marked is an error, and so never a break.`,
			returns: "a problem",
			example: givenProblem + givenAsk + `local marked = trustbreaker.reviewed{ problem = problem, folder = report.path("reviews"),
  reviewer = "rule", scripted = true, ask = ask }
print(trustbreaker.search{ problem = marked, budget = 20, batch = 1 }.found)`,
			run: func(c *call) any {
				all, present := c.reviewers()
				return &problem{&review.Problem{Problem: get[*problem](c, "problem").Problem, Reviewers: all, Present: present, Ask: c.ask}}
			},
		},
	}}
}

// reviewers reads the folder. The one who is present, if any, is among them all.
func (c *call) reviewers() (all []*review.Reviewer, present *review.Reviewer) {
	if c.given("reviewer") != c.given("ask") {
		c.fail("give both reviewer and ask, or neither")
	}
	paths, err := review.Files(c.text("folder"))
	c.check(err)
	var own string
	if c.given("reviewer") {
		own, err = review.File(c.text("folder"), c.text("reviewer"))
		c.check(err)
		_, err = c.resolve(filepath.Dir(own), writing)
		c.check(err)
		c.check(os.MkdirAll(filepath.Dir(own), 0o777))
		path, err := c.resolve(own, writing)
		c.check(err)
		present, err = review.OpenReviewer(path, c.flag("scripted"))
		c.check(err)
		all = append(all, present)
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return path == own }) {
		path, err := c.resolve(path, reading)
		c.check(err)
		r, err := review.ReadReviewer(path)
		c.check(err)
		all = append(all, r)
	}
	if len(all) == 0 {
		c.fail("%s holds no reviewer's marks", c.text("folder"))
	}
	return all, present
}

var aMark = oneOf(string(review.Trust), string(review.Distrust), string(review.CannotTell))

// ask may run after the call that made it has returned, so it raises nothing.
func (c *call) ask(s trustbreaker.State, shown trustbreaker.Illustration, step trustbreaker.Step) (review.Mark, error) {
	if !c.flag("scripted") {
		text := "\n" + report.Escape(cmp.Or(string(step), "A new scene")) + "\n"
		if shown.Tile != nil {
			picture, err := c.host.Out.Sheet(report.Sheet{Tiles: []report.Tile{*shown.Tile}})
			if err != nil {
				return "", err
			}
			text += picture
		}
		if shown.Caption != "" {
			text += report.EscapeLines(shown.Caption) + "\n"
		}
		c.redraw(text)
	}
	v, err := c.callback(get[*lua.LFunction](c, "ask"), record{{"state", c.stateToLua(s)}, {"step", string(step)}, {"caption", shown.Caption}})
	if err != nil {
		return "", err
	} else if v == lua.LNil {
		return "", review.ErrQuit
	}
	mark, err := aMark.convert(c.Runtime, v)
	if err != nil {
		return "", aMark.explain(c.Runtime, "what ask gives", v, err)
	}
	return review.Mark(mark.(string)), nil
}

func reviewBreaks(c *call) any {
	p := get[*problem](c, "problem")
	breaks := each(get[[]*story](c, "breaks"), func(s *story) *trustbreaker.Break {
		if s.problem != p {
			c.fail("a break is of another problem: replay it on this one first")
		}
		return s.Break
	})
	all, present := c.reviewers()
	queue, err := review.NewQueue(c.context(), p.Problem, breaks, c.seed())
	c.checkSearch(err)
	if present != nil {
		c.checkSearch(queue.Review(c.context(), present, c.ask))
	}
	frames := 0
	for _, s := range queue.Stories {
		frames += len(s.States)
	}
	return record{{"frames", frames}, {"decoys", len(queue.Stories) - len(breaks)}, {"disputed", queue.Disputed(all)},
		{"reviewers", each(all, func(r *review.Reviewer) record {
			a := queue.Agreement(r, c.seed())
			return record{{"name", r.Name}, {"scripted", r.Scripted}, {"marked", a.Marked}, {"kappa", estimateToLua(a.Kappa)},
				{"confirmed", estimateToLua(a.Confirmed)}, {"false_alarms", estimateToLua(a.FalseAlarms)}}
		})}}
}
