package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"image"
	"image/png"
)

//go:embed page.css
var style string

// The policy stops a page from fetching anything, whatever finds its way into it.
const pageFrame = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'; form-action 'none'">
<title>{{text .Title}}</title>
<style>{{.Style}}</style>
</head>
<body>
{{template "body" .Data}}
</body>
</html>
{{- define "table"}}{{with .Title}}<h3>{{text .}}</h3>{{end}}<div class="scroll"><table>
{{- with .Head}}<thead><tr>{{range .}}<th{{with .Class}} class="{{.}}"{{end}}>{{.Text}}</th>{{end}}</tr></thead>{{end}}<tbody>
{{range .Rows}}<tr>{{range .}}<td{{with .Class}} class="{{.}}"{{end}}>{{.Text}}</td>{{end}}</tr>
{{end}}</tbody></table></div>
{{- with .Note}}<p class="muted">{{.}}</p>{{end}}{{end}}`

// Page is a kind of self-contained HTML page, in the styles of page.css.
type Page struct{ template *template.Template }

// NewPage parses the html/template of a page's body, and panics if it is faulty.
// Beside funcs it may call text (EscapeLines), picture (an image as a URL) and table (a Table).
func NewPage(body string, funcs template.FuncMap) *Page {
	t := template.New("page")
	t.Funcs(template.FuncMap{"text": EscapeLines, "picture": pictureURL, "table": func(table Table) (template.HTML, error) {
		var b bytes.Buffer
		err := t.ExecuteTemplate(&b, "table", table.cells())
		return template.HTML(b.String()), err
	}}).Funcs(funcs)
	template.Must(template.Must(t.Parse(pageFrame)).New("body").Parse(body))
	return &Page{t}
}

// Render gives the page that shows data.
func (p *Page) Render(title string, data any) ([]byte, error) {
	var b bytes.Buffer
	if err := p.template.Execute(&b, map[string]any{"Title": title, "Style": template.CSS(style), "Data": data}); err != nil {
		return nil, fmt.Errorf("cannot make the page %q: %w", title, err)
	}
	return b.Bytes(), nil
}

func pictureURL(img image.Image) (template.URL, error) {
	var b bytes.Buffer
	err := png.Encode(&b, img)
	return dataURL("image/png", b.Bytes()), err
}

func dataURL(mediaType string, data []byte) template.URL {
	return template.URL("data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data))
}
