package shift

import (
	"bufio"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"io"
	"strings"

	"loupe/report"
)

// PersonJudge shows each feature on a terminal, and reads a line for its mark. After q, the rest are kept.
func PersonJudge(in *bufio.Reader, out report.Terminal) Judge {
	asked, done := 0, false
	return Judge{Name: "terminal", Kind: Person, Irrelevant: func(e Evidence) (bool, error) {
		if done || len(e.Contexts) == 0 {
			return false, nil
		}
		asked++
		shown := fmt.Sprintf("\n%d. %s\n%s", asked, report.Escape(e.String()), e.draw(out))
		for ; ; shown = "" {
			if _, err := io.WriteString(out, shown+"Irrelevant to the task? y, n, or q to keep the rest: "); err != nil {
				return false, err
			}
			line, err := in.ReadString('\n')
			switch answer := strings.ToLower(strings.TrimSpace(line)); {
			case answer == "y" || answer == "yes":
				return true, nil
			case answer == "n" || answer == "no":
				return false, nil
			case answer == "q" || errors.Is(err, io.EOF) && asked > 1:
				done = true
				return false, nil
			case errors.Is(err, io.EOF):
				return false, errors.New("the input ended before any feature was judged: with no terminal, choose another judge")
			case err != nil:
				return false, err
			}
		}
	}}
}

// draw shows some of the contexts: lines of text, or the surroundings of each peak with its corners in white.
func (e Evidence) draw(out report.Terminal) string {
	if e.Contexts[0].Frame == nil {
		var b strings.Builder
		for _, line := range e.snippets(10, 40) {
			b.WriteString("   " + report.Escape(line) + "\n")
		}
		return b.String()
	}
	const margin = 5
	side := e.Contexts[0].Peak.Inset(-margin).Intersect(e.Contexts[0].Frame.Rect.Inset(-margin)).Size()
	n := min(len(e.Contexts), max(1, out.Columns()/(side.X+1)))
	strip := image.NewRGBA(image.Rect(0, 0, n*(side.X+1)-1, side.Y))
	for i, c := range e.Contexts[:n] {
		at := image.Rectangle{Max: side}.Add(image.Pt(i*(side.X+1), 0))
		draw.Draw(strip, at, c.Frame, c.Peak.Min.Sub(image.Pt(margin, margin)), draw.Src)
		around := at.Inset(margin - 1)
		for _, x := range []int{around.Min.X, around.Max.X - 1} {
			strip.Set(x, around.Min.Y, color.White)
			strip.Set(x, around.Max.Y-1, color.White)
		}
	}
	return out.Picture(strip)
}
