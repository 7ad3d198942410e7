package sae

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"image"
	"image/draw"
	"strconv"

	"loupe/envs"
	"loupe/nn"
	"loupe/report"
)

//go:embed page.html
var pageBody string

var page = report.NewPage(pageBody, nil)

// MaxPageFeatures is the most features on one page, about 50 MB.
const MaxPageFeatures = 1 << 15

// pageData is what the page's script draws from.
type pageData struct {
	Title, About, Empty string
	// Whole says that each feature has one context, which is the whole of Input.
	Whole bool
	// Words says that effects are on tokens, and not on the chance of an Answer: a move, an action or a class.
	Words    bool
	Answer   string
	Input    PageContext
	Across   int
	Features []pageFeature
	// Sites says that features come from several sites, and Graph that the circuits are drawn.
	Sites, Graph bool
	Circuits     []PageGraph
	// Drawing is the style and script that draw them.
	Drawing template.HTML `json:"-"`
}

type pageFeature struct {
	Site                 string
	Feature              int
	Label, Note, Source  string `json:",omitempty"`
	Share, Max, BinWidth Brief
	Histogram            []int
	Contexts             []PageContext
	Promotes, Suppresses [][2]any
}

// PageContext is some tokens or a picture, as a page's script takes them.
type PageContext struct {
	Value  Brief
	Tokens []string `json:",omitempty"`
	Values []Brief  `json:",omitempty"`
	Peak   int      // among Tokens
	// Picture is a PNG. Cell is the share of its side that the peak, in its middle, covers.
	Picture []byte `json:",omitempty"`
	Cell    Brief  `json:",omitempty"`
}

// Brief is a number that is written with three digits.
type Brief float32

// MarshalJSON rounds the number.
func (b Brief) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(b), 'g', 3, 32), nil
}

// PageOptions completes a page.
type PageOptions struct {
	Title string
	// Token gives a token's text, for a language model.
	Token func(id int) string
	// Graphs are drawn on a set's page, and listed beside their features on any.
	Graphs []PageGraph
}

// Page shows the survey as one HTML file, which needs no network.
func (v *Survey) Page(o PageOptions) ([]byte, error) {
	data := pageData{Title: cmp.Or(o.Title, fmt.Sprint("Features at ", v.Place)), Whole: v.whole, Across: v.Grid.Across}
	data.About = fmt.Sprintf("%d of the %d features of a %s autoencoder at %s, over %d positions in %d examples.",
		len(v.Profiles), v.Features(), v.Kind, v.Place, v.Rows, v.Examples)
	if v.whole {
		data.About = fmt.Sprintf("%d of the %d features of a %s autoencoder at %s fire on this input.", len(v.Profiles), v.Features(), v.Kind, v.Place)
		data.Empty, data.Input = "No feature fires on this input.", o.Context(v.input)
		if v.input.State == nil {
			data.About += " Its first token is left out."
		}
	}
	return o.render(data, v)
}

// Page shows the features of a set's surveys, under the graphs of any circuits.
func (s *Set) Page(surveys []*Survey, o PageOptions) ([]byte, error) {
	data := pageData{Title: cmp.Or(o.Title, "Features"), Sites: true, Graph: len(o.Graphs) > 0, Empty: "There are no features to show."}
	if data.Graph {
		data.Drawing = template.HTML(graphDrawing)
	}
	if len(surveys) > 0 {
		what := "autoencoders"
		if surveys[0].Transcoder {
			what = "transcoders"
		}
		data.About = fmt.Sprintf("Features of %s, with their strongest contexts in %d examples.", what, surveys[0].Examples)
	}
	return o.render(data, surveys...)
}

func (o PageOptions) render(data pageData, surveys ...*Survey) ([]byte, error) {
	data.Words, data.Features, data.Circuits = o.Token != nil, []pageFeature{}, append([]PageGraph{}, o.Graphs...)
	for _, v := range surveys {
		if n := len(data.Features) + len(v.Profiles); n > MaxPageFeatures {
			return nil, fmt.Errorf("a page holds at most %d features, and this has %d: choose some", MaxPageFeatures, n)
		}
		data.Answer = cmp.Or(data.Answer, v.answer)
		features := make([]pageFeature, len(v.Profiles))
		nn.Parallel(len(v.Profiles), func(i int) { features[i] = v.pageFeature(v.Profiles[i], o) })
		data.Features = append(data.Features, features...)
	}
	return page.Render(data.Title, data)
}

func (v *Survey) pageFeature(p *Profile, o PageOptions) pageFeature {
	f := pageFeature{Site: v.Site, Feature: p.Feature, Label: report.Escape(v.Labels[p.Feature]), Note: report.Escape(p.Note),
		Share: Brief(p.Count) / Brief(max(v.Rows, 1)), Max: Brief(p.Max()), BinWidth: Brief(p.BinWidth), Contexts: []PageContext{}}
	if source, ok := v.Sources[p.Feature]; ok {
		f.Source = report.Escape(source.String())
	}
	if p.Count > 0 {
		f.Histogram = p.Histogram[:int(p.Max()/p.BinWidth)+1]
	}
	for _, c := range p.Contexts {
		var shown PageContext
		if c.State == nil && !v.whole {
			shown = o.spell(c.Example, c.From, c.From+len(c.Values))
			shown.Peak = c.Position - c.From
		} else if !v.whole {
			shown.Picture, shown.Cell = v.crop(c)
		}
		shown.Value = Brief(c.Value)
		for _, value := range c.Values[min(v.Grid.Before, len(c.Values)):] {
			shown.Values = append(shown.Values, Brief(value))
		}
		f.Contexts = append(f.Contexts, shown)
	}
	pairs := func(effects []Effect) (list [][2]any) {
		for _, e := range effects {
			list = append(list, [2]any{report.Escape(e.Name), Brief(e.Value)})
		}
		return list
	}
	f.Promotes, f.Suppresses = pairs(p.Promotes), pairs(p.Suppresses)
	return f
}

// Context shows a whole example.
func (o PageOptions) Context(e Example) PageContext {
	if e.State != nil {
		return PageContext{Picture: report.EncodePNG(envs.PictureOf(e.State))}
	}
	return o.spell(e, 0, len(e.Tokens))
}

// spell writes out some of an example's tokens.
func (o PageOptions) spell(e Example, from, to int) (c PageContext) {
	for _, id := range e.Tokens[from:to] {
		c.Tokens = append(c.Tokens, report.Escape(o.Token(id)))
	}
	return c
}

// Frame draws a state.
func Frame(s envs.State) *image.RGBA {
	rgb := make([]byte, envs.FrameBytes)
	s.Render(rgb)
	return report.RGB(rgb, envs.FrameSide, envs.FrameSide)
}

// crop is the part of the frame around a peak, or all of it for a site that is no map.
func (v *Survey) crop(c Context) (picture []byte, share Brief) {
	if !v.Grid.IsCell(c.Position) {
		return report.EncodePNG(envs.PictureOf(c.State)), 0
	}
	frame := envs.PictureOf(c.State)
	if frame.Rect.Dx() != frame.Rect.Dy() || frame.Rect.Dx() < envs.FrameSide {
		frame = Frame(c.State)
	}
	side := frame.Rect.Dx()
	cell := max(1, side/v.Grid.Across)
	margin := max(side/8, cell)
	part := image.NewRGBA(image.Rect(0, 0, cell+2*margin, cell+2*margin))
	corner := v.Grid.Cell(c.Position, side).Min
	draw.Draw(part, part.Rect, frame, corner.Sub(image.Pt(margin, margin)), draw.Src)
	return report.EncodePNG(part), Brief(cell) / Brief(part.Rect.Dx())
}
