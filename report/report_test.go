package report

import (
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTableAlignsTextNumbersAndEstimates(t *testing.T) {
	got := Table{Title: "Scores", Columns: []string{"name", "n", "score"}, Digits: 2, Rows: [][]any{
		{"奶酪", 1500.0, Estimate{0.5, -0.25, 0.75}},
		{"a\x1b[2J\n", 3.0, Estimate{-0.001, 0, 1}},
		{"short"},
	}}.String()
	want := `Scores
name           n               score
----------  ----  ------------------
奶酪        1500  0.50 [-0.25, 0.75]
a\x1b[2J\n     3  0.00 [ 0.00, 1.00]
short
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestEscape(t *testing.T) {
	if got, want := EscapeLines("é\ta\n\r\x9b\u009b\u202e\ufffd"), "é\ta\n"+`\x0d\x9b\u009b\u202e`+"\ufffd"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPicture(t *testing.T) {
	img := RGB([]byte{255, 0, 0, 255, 255, 255, 0, 0, 255, 255, 255, 255}, 2, 2)
	want := "\x1b[38;2;255;0;0;48;2;0;0;255m▀\x1b[38;2;255;255;255;48;2;255;255;255m▀\x1b[0m\n"
	if got := (Terminal{Colour: true}).Picture(img); got != want {
		t.Errorf("in colour got %q, want %q", got, want)
	}
	if got := (Terminal{}).Picture(img); got != ":@\n" {
		t.Errorf("plain got %q", got)
	}
	if line, _, _ := strings.Cut((Terminal{}).Picture(Enlarge(img, 100)), "\n"); len(line) != 80 {
		t.Errorf("a wide picture took %d columns of 80", len(line))
	}
}

func TestProgress(t *testing.T) {
	play := func(interactive bool, step time.Duration) string {
		var out strings.Builder
		now := time.Unix(0, 0)
		p := newProgress(Terminal{Writer: &out, Interactive: interactive}, "work", func() time.Time { return now })
		for done := 1; done <= 100; done++ {
			now = now.Add(step)
			p.Update(done, 100)
		}
		p.Clear()
		return out.String()
	}
	if got := play(true, time.Millisecond); got != "" {
		t.Errorf("brief work showed %q", got)
	}
	if got, want := play(false, time.Second), "work: 5%, 1m35s left\nwork: 35%, 1m5s left\nwork: 65%, 35s left\nwork: 95%, 5s left\n"; got != want {
		t.Errorf("piped got %q, want %q", got, want)
	}
	if got := play(true, time.Second); !strings.Contains(got, "\rwork [==========          ] 50%, 50s left") || !strings.HasSuffix(got, "\r\x1b[K") {
		t.Errorf("on a terminal got %q", got)
	}
}

func TestProgressTimesEachPieceOfWorkAlone(t *testing.T) {
	var out strings.Builder
	now := time.Unix(0, 0)
	p := newProgress(Terminal{Writer: &out}, "work", func() time.Time { return now })
	now = now.Add(time.Hour)
	p.Update(4, 4)
	now = now.Add(10 * time.Second)
	if p.Update(1, 4); out.String() != "work: 25%, 30s left\n" {
		t.Errorf("got %q", out.String())
	}
}

func contains(img image.Image, c color.NRGBA) bool {
	for y := range img.Bounds().Dy() {
		for x := range img.Bounds().Dx() {
			if color.NRGBAModel.Convert(img.At(x, y)) == c {
				return true
			}
		}
	}
	return false
}

func TestFigureDrawsEachSeriesWhateverItsValues(t *testing.T) {
	floor := 0.0
	img, err := Figure{Panels: []Panel{
		{YMin: &floor, Labels: []string{"a.x", "a.y", "a.z"}, Series: []Series{
			{Y: []float64{1, math.NaN(), -1e9}, Low: []float64{0, 0, 0}, High: []float64{2, math.Inf(1), 2}},
			{Y: []float64{3, 3, 3}, Points: true}}},
		{Series: []Series{{Y: []float64{math.NaN()}}}},
		{Series: []Series{{Y: []float64{1e20, 1e20}}}},
	}}.Draw()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := SavePNG(filepath.Join(dir, "a.png"), img); err != nil {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("saving left %d files", len(entries))
	}
	f, err := os.Open(filepath.Join(dir, "a.png"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if img, err = png.Decode(f); err != nil {
		t.Fatal(err)
	}
	for i, want := range []bool{true, true, false} {
		if contains(img, palette[i]) != want {
			t.Errorf("colour %d drawn: %v, want %v", i, !want, want)
		}
	}
}

func TestFigureRefusesRaggedSeries(t *testing.T) {
	_, err := Figure{Panels: []Panel{{Series: []Series{{Name: "loss", X: []float64{1}, Y: []float64{1, 2}}}}}}.Draw()
	if err == nil || !strings.Contains(err.Error(), `"loss" has 1 x values and 2 y values`) {
		t.Errorf("got %v", err)
	}
}

func TestShortenKeepsWhatDiffers(t *testing.T) {
	for _, c := range [][2][]string{
		{{"e.b1.x", "e.b2.x", "e.fc"}, {"b1.x", "b2.x", "fc"}},
		{{"input", "e.fc"}, {"input", "e.fc"}},
		{{"0.1", "0.2"}, {"0.1", "0.2"}},
	} {
		if got := shorten(c[0]); !slices.Equal(got, c[1]) {
			t.Errorf("shorten(%q) = %q, want %q", c[0], got, c[1])
		}
	}
}

func TestSavePNGNamesThePath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "a.png")
	if err := SavePNG(path, RGB(make([]byte, 3), 1, 1)); err == nil || !strings.HasPrefix(err.Error(), "cannot write "+path+": ") {
		t.Errorf("got %v", err)
	}
}
