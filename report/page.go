package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"image"
	"net/url"
	"path/filepath"
	"strings"
)

var (
	//go:embed page.css
	style string
	//go:embed parts.html
	partsHTML string

	// parts are the templates that pages share.
	parts = withParts()
)

func withParts() *template.Template {
	return template.Must(template.New("parts").Funcs(template.FuncMap{"text": EscapeLines, "picture": pictureURL}).Parse(partsHTML))
}

func part(name string, data any) (template.HTML, error) {
	var b strings.Builder
	err := parts.ExecuteTemplate(&b, name, data)
	return template.HTML(b.String()), err
}

type shownDrawing struct {
	Title, Class string
	Panels       []shownPanel
	Key          []shownKey
}

type shownPanel struct {
	Title string
	Drawn template.HTML
	View  image.Image // the network's, if the drawing is for people
}

// Page is a kind of self-contained HTML page, in the styles of page.css.
type Page struct{ template *template.Template }

// NewPage parses the html/template of a page's body, and panics if it is faulty. Beside funcs it may
// call text (EscapeLines), picture (an image as a URL), table (a Table) and drawing (a Figure or Sheet).
func NewPage(body string, funcs template.FuncMap) *Page {
	t := withParts().Funcs(template.FuncMap{
		"table":   Table.HTML,
		"drawing": func(d Drawing) (template.HTML, error) { return d.HTML(Style{}) },
	}).Funcs(funcs)
	template.Must(t.New("body").Parse(body))
	return &Page{t}
}

// Render gives the page that shows data.
func (p *Page) Render(title string, data any) ([]byte, error) {
	var b bytes.Buffer
	if err := p.template.ExecuteTemplate(&b, "page", map[string]any{"Title": title, "Style": template.CSS(style), "Data": data}); err != nil {
		return nil, fmt.Errorf("cannot make the page %q: %w", title, err)
	}
	return b.Bytes(), nil
}

// framed is the head of a page in a frame. Without the base, a link to an anchor would lead out of it.
const framed = `<head><base href="about:srcdoc"><script>addEventListener("load", () => new ResizeObserver(() =>
  parent.postMessage({ height: document.documentElement.offsetHeight }, "*")).observe(document.documentElement))</script>`

// Frame holds a page inside another, which its scripts cannot reach. It tells that page its height.
func Frame(title string, page []byte) (template.HTML, error) {
	return part("frame", map[string]string{"Title": title, "Source": strings.Replace(string(page), "<head>", framed, 1)})
}

func pictureURL(img image.Image) template.URL { return dataURL("image/png", EncodePNG(img)) }

func dataURL(mediaType string, data []byte) template.URL {
	return template.URL("data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data))
}

// fileLink is the address of a file, from the page's own folder.
func fileLink(path string) template.URL {
	return template.URL("./" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath())
}
