package photo

import (
	"image"
	"image/color"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
)

func saved(t *testing.T, width, height int) string {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	for i := range width * height {
		picture.SetRGBA(i%width, i/width, color.RGBA{byte(i % width), byte(i / width), byte(i * i), 255})
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "picture.png"))
	if err != nil || png.Encode(file, picture) != nil || file.Close() != nil {
		t.Fatal(err)
	}
	return file.Name()
}

func TestTheMiddleIsKeptAndNormalised(t *testing.T) {
	r := Recipe{Width: 2, Height: 2, Crop: 0.5, Mean: []float64{0, 1, 0}, Std: []float64{1.0 / 255, 1.0 / 255, 1}}
	im, err := Read(&r, saved(t, 10, 4))
	if err != nil {
		t.Fatal(err)
	}
	values := make([]float32, im.Fields()[0].Len())
	im.Observe(0, values)
	if corners := []float32{values[0], values[1], values[9], values[10]}; !slices.Equal(corners, []float32{4, 1 - 255, 5, 2 - 255}) {
		t.Errorf("the first and the last pixel have the x and y %v", corners)
	}
}

func TestPeerPillowGivesTheSameBytes(t *testing.T) {
	python := os.Getenv("LOUPE_PYTHON")
	if python == "" {
		t.Skip("LOUPE_PYTHON does not name a Python with Pillow")
	}
	const script = `import sys
from PIL import Image
im = Image.open(sys.argv[1]).convert(sys.argv[2])
size = [int(32 * side / min(im.size)) for side in im.size]
left, top = (int(round((side - 28) / 2)) for side in size)
sys.stdout.buffer.write(im.resize(size, int(sys.argv[3])).crop((left, top, left + 28, top + 28)).tobytes())`
	for i, size := range [][2]int{{100, 67}, {45, 90}, {20, 21}, {64, 64}} {
		path, channels := saved(t, size[0], size[1]), []int{3, 3, 1, 1}[i]
		want, err := exec.Command(python, "-c", script, path, map[int]string{1: "L", 3: "RGB"}[channels], strconv.Itoa(2+i%2)).Output()
		im, errRead := Read(&Recipe{Width: 28, Height: 28, Crop: 0.875, Bicubic: i%2 == 1, Mean: make([]float64, channels)}, path)
		if err != nil || errRead != nil || !slices.Equal(im.pixels, want) {
			t.Errorf("%v differs (%v, %v)", size, err, errRead)
		}
	}
}
