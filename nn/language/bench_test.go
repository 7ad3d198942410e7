package language

import (
	"os"
	"testing"

	"loupe/nn"
	"loupe/nn/hub"
	"loupe/nn/models"
	"loupe/nn/tensor"
)

func BenchmarkLoadAndRun(b *testing.B) {
	if os.Getenv("LOUPE_DOWNLOADS") == "" {
		b.Skip("it needs a download: set LOUPE_DOWNLOADS=1")
	}
	dir := tensor.Must(Fetch(b.Context(), "distilbert/distilgpt2", hub.New(os.Getenv), models.Options{}))
	for b.Loop() {
		tensor.Must(tensor.Must(Open(dir, "", models.Options{})).Run(b.Context(), nn.Tokens([][]int{{15496}}), nn.RunOptions{}))
	}
}
