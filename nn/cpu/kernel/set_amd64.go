//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

func supported(s Set) bool {
	return s == AVX2 && cpu.X86.HasAVX2 && cpu.X86.HasFMA ||
		s == AVX512 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL
}

func vector(s Set, kernel int, c *Call) {
	if s == AVX512 {
		avx512(kernel, c)
	} else {
		avx2(kernel, c)
	}
}

func madeByAMD() bool

func hasBFloat16() bool { return cpu.X86.HasAVX512BF16 }
