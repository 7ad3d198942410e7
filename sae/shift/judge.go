package shift

import (
	"embed"
	"fmt"

	"loupe/internal/suggest"
	"loupe/sae"
)

// Kind says who or what judges.
type Kind string

// The kinds of judge.
const (
	Person        Kind = "a person at the terminal"
	MarksFile     Kind = "a saved file of marks"
	Function      Kind = "a Lua function"
	WordList      Kind = "a list of words"
	ModelWritten  Kind = "bundled and model-written"
	ModelLabelled Kind = "model-labelled"
	Nobody        Kind = "nothing is marked"
)

// Judge marks the features that are irrelevant to a task.
type Judge struct {
	Name       string
	Kind       Kind
	Irrelevant func(Evidence) (bool, error)
	// Words is what a judge of texts goes by, if it has lists.
	Words Words
	// saved gives all the marks of a file.
	saved func(*sae.Set) ([]sae.Node, error)
}

func (j Judge) String() string { return fmt.Sprintf("%s (%s)", j.Name, j.Kind) }

// Mark is the judge's verdict on each feature.
func (j Judge) Mark(features []Evidence) ([]bool, error) {
	marks := make([]bool, len(features))
	for i, e := range features {
		var err error
		if marks[i], err = j.Irrelevant(e); err != nil {
			return nil, err
		}
	}
	return marks, nil
}

// BundledJudges names the judges that come with loupe.
var BundledJudges = []string{"floor", "object", "sentiment", "food", "profession", "none"}

//go:embed words
var wordFiles embed.FS

// Bundled gives one of BundledJudges.
func Bundled(name string) (Judge, error) {
	switch name {
	case "none":
		return Judge{Name: name, Kind: Nobody, Irrelevant: func(Evidence) (bool, error) { return false, nil }}, nil
	case "floor":
		return pictureJudge(name, 0.6), nil
	case "object":
		return pictureJudge(name, 0.75), nil
	}
	text, err := wordFiles.ReadFile("words/" + name + ".txt")
	if err != nil {
		return Judge{}, fmt.Errorf("no bundled judge is called %.80q%s", name, suggest.Hint(name, BundledJudges))
	}
	words, err := ParseWords(string(text))
	j := WordJudge(name, words)
	j.Kind = ModelWritten
	return j, err
}

// share is the part of a feature's top contexts that pass a test, weighted by its value in each.
func (e Evidence) share(test func(Context) bool) float64 {
	var passed, all float64
	for _, c := range e.Contexts {
		all += float64(c.Value)
		if test(c) {
			passed += float64(c.Value)
		}
	}
	if all == 0 {
		return 0
	}
	return passed / all
}

// pictureJudge marks a feature unless the least share of its peaks are beside an object.
func pictureJudge(name string, least float64) Judge {
	return Judge{Name: name, Kind: ModelWritten, Irrelevant: func(e Evidence) (bool, error) {
		if len(e.Contexts) > 0 && e.Contexts[0].Frame == nil {
			return false, fmt.Errorf("the judge %q reads pictures, and not texts", name)
		}
		return len(e.Contexts) > 0 && e.share(Context.besideObject) < least, nil
	}}
}

// besideObject looks within two pixels of the peak. In loupe's theme only objects are strongly red.
func (c Context) besideObject() bool {
	near := c.Peak.Inset(-2).Intersect(c.Frame.Rect)
	for y := near.Min.Y; y < near.Max.Y; y++ {
		for x := near.Min.X; x < near.Max.X; x++ {
			if c.Frame.RGBAAt(x, y).R >= 200 {
				return true
			}
		}
	}
	return false
}
