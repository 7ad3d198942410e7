//go:build !linux

package tensor

func useHugePages([]float32) {}
