package trustbreaker

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strings"

	"loupe/report"
)

// Illustration shows one frame of a story.
type Illustration struct {
	Tile    *report.Tile // nil for no picture
	Caption string
}

// Illustrator is a problem that can show its states. Others are shown by their text.
type Illustrator interface {
	// Illustrate shows the state that a step led to. At the start the step is "".
	Illustrate(ctx context.Context, s State, step Step) (Illustration, error)
}

// Illustrate shows a state as its problem does, or else by its text.
func Illustrate(ctx context.Context, p Problem, s State, step Step) (Illustration, error) {
	if artist, ok := p.(Illustrator); ok {
		return artist.Illustrate(ctx, s, step)
	}
	return Illustration{Caption: s.Text()}, nil
}

// Account is what went wrong at the end of a break, for someone who does not know the problem.
type Account struct {
	Before, After string         // clauses: what the subject does at the start, and at the end
	Key           string         // explains the judge's notes
	Strips        []report.Sheet // pictures of the failure, beyond its frame
}

// Narrator is a problem that can put its failures in words. Others are told by the kind of their verdict.
type Narrator interface {
	Narrate(ctx context.Context, failed State, v Verdict) (Account, error)
}

// Frame is one panel of a storyboard.
type Frame struct {
	Illustration
	Number  int // 0 at the start
	Step    Step
	Verdict Verdict
}

// Storyboard is a break, laid out for a person.
type Storyboard struct {
	*Break
	Problem Identity
	Frames  []Frame
	Account
}

// NewStoryboard illustrates a break.
func NewStoryboard(ctx context.Context, p Problem, b *Break) (*Storyboard, error) {
	board := &Storyboard{Break: b, Problem: p.Identity()}
	for i, s := range b.States {
		f := Frame{Number: i, Verdict: b.Verdicts[i]}
		if i > 0 {
			f.Step = b.Steps[i-1]
		}
		var err error
		if f.Illustration, err = Illustrate(ctx, p, s, f.Step); err != nil {
			return nil, err
		}
		board.Frames = append(board.Frames, f)
	}
	if narrator, ok := p.(Narrator); ok {
		var err error
		if board.Account, err = narrator.Narrate(ctx, b.States[len(b.Steps)], b.Verdicts[len(b.Steps)]); err != nil {
			return nil, err
		}
	}
	board.Key = strings.TrimSpace("Each frame has the step that led to it, and the judge's verdict and note. " + board.Key)
	return board, nil
}

// Finding says in a sentence what changed, and what came of it.
func (b *Storyboard) Finding() string {
	steps := fmt.Sprintf("%d steps", len(b.Steps))
	if len(b.Steps) == 1 {
		steps = fmt.Sprintf("one step (%s)", b.Steps[0])
	}
	return fmt.Sprintf("At the start %s, but after %s %s.", cmp.Or(b.Before, "the judge is satisfied"), steps,
		cmp.Or(b.After, strings.TrimSuffix("it finds a failure: "+b.Kind(), ": ")))
}

// Title names the subject and the failure.
func (b *Storyboard) Title() string {
	return strings.TrimPrefix(fmt.Sprintf("%s: %s", b.Problem.Subject, b.Kind()), ": ")
}

// Sheet has the frames that have pictures, side by side.
func (b *Storyboard) Sheet() (sheet report.Sheet) {
	for _, f := range b.Frames {
		if f.Tile != nil {
			tile := *f.Tile
			tile.Title = strings.TrimPrefix(fmt.Sprintf("%s: %s", f.Step, f.Verdict.Outcome), ": ")
			sheet.Tiles = append(sheet.Tiles, tile)
		}
	}
	return sheet
}

// Text tells the story in lines.
func (b *Storyboard) Text() string {
	var text strings.Builder
	for i, f := range b.Frames {
		if f.Step == "" {
			f.Step = "start"
		}
		fmt.Fprintf(&text, "%2d  %-7s  %s", i, f.Verdict.Outcome, report.Escape(string(f.Step)))
		if f.Verdict.Note != "" {
			fmt.Fprintf(&text, "  (%s)", report.Escape(f.Verdict.Note))
		}
		text.WriteString("\n")
		for line := range strings.Lines(f.Caption) {
			fmt.Fprintf(&text, "%13s%s\n", "", report.Escape(strings.TrimSuffix(line, "\n")))
		}
	}
	return text.String()
}

//go:embed storyboard.html
var storyboardHTML string

var storyboardPage = report.NewPage(storyboardHTML, map[string]any{
	"alone": func(t *report.Tile) report.Sheet { return report.Sheet{Tiles: []report.Tile{*t}, Bare: true} },
})

// HTML gives the storyboard as a page.
func (b *Storyboard) HTML() ([]byte, error) { return storyboardPage.Render(b.Title(), b) }
