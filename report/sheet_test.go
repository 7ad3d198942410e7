package report

import (
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"math"
	"strings"
	"testing"
	"time"
)

func mazeTile(at image.Point) Tile {
	return Tile{Image: image.NewGray(image.Rect(0, 0, 6, 6)), Squares: []string{"###", "M.C", "###"},
		Arrows: []Arrow{{image.Pt(0, 1), 1, 0}}, Rings: []image.Point{at}}
}

func TestPlainSheetsAreTextAlone(t *testing.T) {
	heat := &Heat{Rows: 2, Cols: 2, Values: []float32{-3, 0, 1, float32(math.NaN())}, YLabels: []string{"a\x1b[2J", "b"}}
	got, err := Terminal{}.Sheet(Sheet{Tiles: []Tile{{Heat: heat}, mazeTile(image.Pt(1, 1))}})
	if want := "\na\\x1b[2J -9 .  ######\nb         3 ?  M>O C\n-3 to 3        ######\n"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if got, _ := (Terminal{Colour: true}).Sheet(Sheet{Tiles: []Tile{{Heat: heat}}}); !strings.Contains(got, "\x1b[48;2;25;85;165m") || strings.Contains(got, "\x1b[2J") {
		t.Errorf("in colour, got %q", got)
	}
}

func TestAWideHeatMapKeepsItsPeak(t *testing.T) {
	sheet := Sheet{Tiles: []Tile{{Heat: &Heat{Rows: 1, Cols: 50_000, Values: make([]float32, 50_000)}}}}
	sheet.Tiles[0].Heat.Values[31_337] = 1
	if text, _ := (Terminal{}).Sheet(sheet); strings.Count(text, "9") != 1 || len(strings.Split(text, "\n")[1]) > 80 {
		t.Errorf("got %q", text)
	}
	img, err := sheet.Draw()
	if err != nil {
		t.Fatal(err)
	}
	for x := range img.Bounds().Dx() {
		if color.NRGBAModel.Convert(img.At(x, 55)) == rising[len(rising)-1] {
			return
		}
	}
	t.Error("the picture lost the peak")
}

func TestAChartShowsEachSeries(t *testing.T) {
	text, err := Terminal{}.Figure(Figure{Panels: []Panel{{Series: []Series{{Name: "up", Y: []float64{0, 1}}, {Name: "gap", Y: []float64{1, math.NaN()}}}}}})
	if top := strings.Split(text, "\n")[1]; err != nil || !strings.Contains(top, "|+") || !strings.HasSuffix(top, "o") || !strings.HasSuffix(text, "o up   + gap\n") {
		t.Errorf("got %v and\n%s", err, text)
	}
}

func TestAFilmsFramesAddUpToItsSheets(t *testing.T) {
	film := Film{Frames: 3, Delay: time.Millisecond, Sheet: func(i int) Sheet { return Sheet{Bare: true, Tiles: []Tile{mazeTile(image.Pt(i/2, 1))}} }}
	data, err := film.GIF(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	saved, err := gif.DecodeAll(strings.NewReader(string(data)))
	if err != nil || len(saved.Image) != 3 {
		t.Fatalf("got %v, %v", saved, err)
	}
	last, _ := film.Sheet(2).Draw()
	shown := image.NewRGBA(last.Bounds())
	for _, frame := range saved.Image {
		draw.Draw(shown, frame.Rect, frame, frame.Rect.Min, draw.Src)
	}
	for i := range len(shown.Pix) / 4 {
		if x, y := i%shown.Rect.Dx(), i/shown.Rect.Dx(); math.Abs(float64(grey(shown.At(x, y))-grey(last.At(x, y)))) > 16 {
			t.Fatalf("pixel %d, %d is %v, want %v", x, y, shown.At(x, y), last.At(x, y))
		}
	}
	for colour, redraws := range map[bool]int{false: 0, true: 2} {
		var out strings.Builder
		if err := (Terminal{Colour: colour}).Play(t.Context(), film, func(s string) { out.WriteString(s) }); err != nil || strings.Count(out.String(), "\x1b[J") != redraws {
			t.Errorf("got %q, %v", out.String(), err)
		}
	}
}

func TestAColourScaleMayLieFarFromTheValues(t *testing.T) {
	for _, h := range []*Heat{{Min: new(1e300)}, {Max: new(-1e20)}} {
		h.Rows, h.Cols, h.Values = 1, 2, []float32{1, 2}
		if _, err := (Sheet{Tiles: []Tile{{Heat: h}}}).Draw(); err != nil || !(h.scale().low < h.scale().high) {
			t.Errorf("the scale is %v (%v)", h.scale(), err)
		}
	}
}
