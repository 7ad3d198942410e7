//go:build !purego

package kernel

func supported(s Set) bool { return s == NEON }

func vector(_ Set, kernel int, c *Call) { neon(kernel, c) }

func madeByAMD() bool { return false }

func hasBFloat16() bool { return false }
