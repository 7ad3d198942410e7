package report

import (
	"bytes"
	"encoding/xml"
	"image/png"
	"math"
	"slices"
	"strings"
	"testing"
)

func render(t *testing.T, d Drawing, format string, s Style) ([]byte, []rune) {
	t.Helper()
	data, spelt, err := Render(d, format, s)
	if err != nil {
		t.Fatal(err)
	}
	return data, spelt
}

func TestEveryFormatHasTheSizeAskedAndEqualBytesEachTime(t *testing.T) {
	style := Style{Width: 3.5, Height: 2.5, FontSize: 8, DPI: 200, Font: Fonts["serif"]}
	for _, d := range []Drawing{
		Figure{Title: "<a>&", Panels: []Panel{{Series: []Series{{Name: "β", Y: []float64{1, 2}, Bars: true}}}}},
		Sheet{Tiles: []Tile{{Heat: &Heat{Rows: 1, Cols: 2, Values: []float32{1, 2}, XLabels: []string{"a", "b"}}}}},
	} {
		files := map[string][]byte{}
		for _, format := range Formats {
			files[format], _ = render(t, d, format, style)
			if again, _ := render(t, d, format, style); !bytes.Equal(again, files[format]) {
				t.Errorf("two %s files of one %T differ", format, d)
			}
		}
		var svg struct {
			Width  string `xml:"width,attr"`
			Height string `xml:"height,attr"`
		}
		if err := xml.Unmarshal(files[".svg"], &svg); err != nil || svg.Width != "252pt" || svg.Height != "180pt" {
			t.Errorf("the SVG is %+v, %v", svg, err)
		}
		if size, err := png.DecodeConfig(bytes.NewReader(files[".png"])); err != nil || size.Width != 700 || size.Height != 500 {
			t.Errorf("the PNG is %+v, %v", size, err)
		}
		if !bytes.Contains(files[".pdf"], []byte("/MediaBox [0 0 252.00 180.00]")) || !bytes.Contains(files[".pdf"], []byte("/FontFile2")) {
			t.Error("the PDF has another size, or no embedded font")
		}
	}
}

func TestAMissingGlyphIsSpeltOut(t *testing.T) {
	titled := func(title string) Figure {
		return Figure{Title: title, Panels: []Panel{{Series: []Series{{Y: []float64{1}}}}}}
	}
	for _, format := range []string{".png", ".pdf"} {
		got, spelt := render(t, titled("λ 奶🧀"), format, Style{})
		if want, _ := render(t, titled(`λ \u5976\U0001f9c0`), format, Style{}); !bytes.Equal(got, want) || string(spelt) != "奶🧀" {
			t.Errorf("%s spelt out %q", format, spelt)
		}
	}
	if svg, spelt := render(t, titled("奶🧀"), ".svg", Style{}); !bytes.Contains(svg, []byte(">奶🧀<")) || spelt != nil {
		t.Errorf("the SVG spelt out %q", spelt)
	}
}

func TestHistogramsShareTheirBinsAndSaveTheCounts(t *testing.T) {
	got := Figure{Panels: []Panel{{Bins: 2, Series: []Series{{Name: "10.10", Y: []float64{0, 1, 2, 4}}, {Y: []float64{3}}}}}}.Numbers()
	const want = "panel,title,series,label,x,to,y,low,high\n1,,10.10,,0,2,2,,\n1,,10.10,,2,4,2,,\n1,,2,,0,2,0,,\n1,,2,,2,4,1,,\n"
	if string(got) != want {
		t.Errorf("got\n%s", got)
	}
}

func TestLogAxes(t *testing.T) {
	var labels []string
	for _, tick := range (ticks{log: true, most: 8}).Ticks(-1, 3) {
		labels = append(labels, tick.Label)
		if math.Abs(tick.Value-math.Round(tick.Value)) > 1e-12 {
			t.Errorf("%s lies at %g", tick.Label, tick.Value)
		}
	}
	if !slices.Equal(labels, []string{"0.1", "1", "10", "100", "1k"}) {
		t.Errorf("the ticks are %q", labels)
	}
	if _, err := (Figure{Panels: []Panel{{YLog: true, Series: []Series{{Y: []float64{1, 0}}}}}}).Draw(); err == nil || !strings.Contains(err.Error(), "above 0") {
		t.Errorf("0 on a log axis gave %v", err)
	}
}
