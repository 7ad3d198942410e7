package sae

import (
	"image"
	"testing"
)

func TestAClassTokenCoversThePictureAndPatchesFollowByRows(t *testing.T) {
	patches := Grid{Down: 4, Across: 4, Before: 1}
	for position, want := range map[int]image.Rectangle{0: image.Rect(0, 0, 64, 64), 1: image.Rect(0, 0, 16, 16), 7: image.Rect(32, 16, 48, 32)} {
		if got := patches.Cell(position, 64); got != want {
			t.Errorf("position %d covers %v, want %v", position, got, want)
		}
	}
}
