package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"image"
	_ "image/gif" // for DecodeConfig
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A report links to what would take it past these sizes in bytes.
const (
	LargestEmbedded = 16 << 20
	largestReport   = 64 << 20
)

// Run is the report on a run or a sweep.
type Run struct {
	Findings        []Finding // at least one
	Good, Bad       bool      // the first one's colour
	Quick           bool      // it ran at a reduced size
	Checks          []Check
	Command, Replay string // for a shell
	Parts           []Part
	Details         []Detail
	Folder          string // holds the parts' files
}

// Finding is a question and its answer, whose first sentence is a heading.
type Finding struct{ Asked, Found string }

// Heading is the answer's first sentence, or its first line.
func (f Finding) Heading() string {
	heading, _, _ := strings.Cut(f.Found, "\n")
	if end := strings.Index(heading, ". "); end >= 0 {
		return heading[:end+1]
	}
	return heading
}

// Rest is what follows the Heading.
func (f Finding) Rest() string { return strings.TrimSpace(f.Found[len(f.Heading()):]) }

// Check is a named condition.
type Check struct {
	Name   string
	Passed bool
}

// Part is a table, a paragraph, a drawing, a picture or a page. Files are named by their paths from the run's folder.
type Part struct {
	Table *Table
	Text  string
	// Draw and Page give HTML, which the report never takes from a file that a script could write.
	Draw    func() (template.HTML, error)
	Page    []byte
	Folded  string // the heading under which a page starts hidden, if it does
	Key     string // explains a drawing or picture
	File    string // the table's CSV, the drawing, the picture or the page
	Numbers string // a drawing's CSV
}

// Detail is a table or plain text under a folded heading.
type Detail struct {
	Heading string
	Table   *Table
	Text    string
	Open    bool
}

//go:embed run.html
var runBody string

var runPage = NewPage(runBody, template.FuncMap{"link": fileLink})

type shownPart struct {
	Part
	Drawn   template.HTML
	Picture template.URL
	Anchor  string // of a page
}

// HTML gives the report as one self-contained page.
func (r Run) HTML() ([]byte, error) {
	var shown, open, folded []shownPart
	room, anchors := largestReport, map[string]template.URL{}
	for _, p := range r.Parts {
		s := shownPart{Part: p}
		if p.Draw != nil && room > 0 {
			var err error
			if s.Drawn, err = p.Draw(); err != nil {
				return nil, err
			}
		}
		if size := len(s.Drawn) + len(p.Page); size > min(room, LargestEmbedded) {
			s.Drawn, s.Page = "", nil
		} else {
			room -= size
		}
		if s.Page != nil {
			s.Anchor = fmt.Sprint("page-", len(anchors)+1)
			anchors[p.File] = template.URL("#" + s.Anchor)
			var err error
			if s.Drawn, err = Frame(p.File, p.Page); err != nil {
				return nil, err
			}
		}
		switch {
		case s.Page != nil && s.Folded != "":
			folded = append(folded, s)
		case s.Page != nil:
			open = append(open, s)
		case s.Table != nil, s.Drawn != "":
			shown = append(shown, s)
		case s.File != "":
			if r.embed(&s, &room) {
				shown = append(shown, s)
			}
		case s.Text != "" && !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Rest() == s.Text }):
			shown = append(shown, s)
		}
	}
	link := func(file string) template.URL {
		if anchor, embedded := anchors[file]; embedded {
			return anchor
		}
		return fileLink(file)
	}
	for i, s := range shown {
		if s.Table != nil {
			var err error
			if shown[i].Drawn, err = part("table", s.Table.shown(link)); err != nil {
				return nil, err
			}
		}
	}
	return runPage.Render(r.Findings[0].Heading()+" "+r.Command, map[string]any{"Run": r, "Parts": slices.Concat(shown, open, folded), "Frames": len(anchors) > 0})
}

// embed takes in a part's file if it is a picture and there is room. It reports whether the file exists.
func (r Run) embed(s *shownPart, room *int) bool {
	path := filepath.Join(r.Folder, s.File)
	info, err := os.Lstat(path)
	if err == nil && info.Mode().IsRegular() && info.Size() <= int64(min(*room, LargestEmbedded)) {
		data, _ := os.ReadFile(path) // what cannot be read is linked
		if _, kind, err := image.DecodeConfig(bytes.NewReader(data)); err == nil {
			s.Picture = dataURL("image/"+kind, data)
			*room -= len(data)
		}
	}
	return err == nil
}
