package report

import (
	"bytes"
	_ "embed"
	"html/template"
	"image"
	_ "image/gif" // for DecodeConfig
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// A report links to what would take it past these sizes in bytes.
const (
	LargestEmbedded = 16 << 20
	largestReport   = 64 << 20
)

// Run is the report on a run or a sweep.
type Run struct {
	Title, Verdict, Reason string
	Good, Bad              bool // the verdict's colour
	Checks                 []Check
	Parts                  []Part
	Details                []Detail
	Folder                 string // holds the parts' files
}

// Check is a named condition.
type Check struct {
	Name   string
	Passed bool
}

// Part is a table, a paragraph, a picture or a page.
type Part struct {
	Table *Table
	Text  string
	File  string // the table's CSV, the picture or the page, by its path from the run's folder
	Page  []byte // the page's HTML, which the report never takes from a file that a script could write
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

var runPage = NewPage(runBody, template.FuncMap{
	"link": func(path string) string { return "./" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() },
})

type shownPart struct {
	Part
	Picture template.URL
	Wide    bool // a phone scrolls it, since its panels would be too small to read
	Frame   string
}

// HTML gives the report as one self-contained page.
func (r Run) HTML() ([]byte, error) {
	var parts, pages []shownPart
	room := int64(largestReport)
	for _, part := range r.Parts {
		shown := shownPart{Part: part}
		switch {
		case part.Table != nil:
		case part.Page != nil && int64(len(part.Page)) <= room:
			// Without the base, a link to an anchor would lead out of the frame.
			shown.Frame = strings.Replace(string(part.Page), "<head>", `<head><base href="about:srcdoc">`, 1)
			pages, room = append(pages, shown), room-int64(len(part.Page))
			continue
		case part.File != "":
			path := filepath.Join(r.Folder, part.File)
			info, err := os.Lstat(path)
			if err != nil {
				continue // named, and never saved
			}
			if info.Mode().IsRegular() && info.Size() <= min(room, LargestEmbedded) {
				data, _ := os.ReadFile(path) // what cannot be read is linked
				if size, kind, err := image.DecodeConfig(bytes.NewReader(data)); err == nil {
					shown.Picture, shown.Wide, room = dataURL("image/"+kind, data), size.Width > 1000, room-info.Size()
				}
			}
		case part.Text == r.Reason:
			continue
		}
		parts = append(parts, shown)
	}
	return runPage.Render(r.Verdict+": "+r.Title, map[string]any{"Run": r, "Parts": append(parts, pages...)})
}
