//go:build purego || !(amd64 || arm64)

package kernel

func supported(Set) bool { return false }

func vector(s Set, _ int, _ *Call) { panic("kernel: this build has no " + s.String() + " kernels") }

func madeByAMD() bool { return false }

func hasBFloat16() bool { return false }
