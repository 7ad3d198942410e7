package tensor

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// useHugePages spares a large buffer most of its page faults, which otherwise
// cost more than computing its contents.
func useHugePages(buffer []float32) {
	const huge = 2 << 20
	if 4*len(buffer) < 2*huge {
		return
	}
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(&buffer[0])), 4*len(buffer))
	bytes = bytes[-uintptr(unsafe.Pointer(&bytes[0]))%huge:]
	_ = unix.Madvise(bytes[:len(bytes)/huge*huge], unix.MADV_HUGEPAGE) // only advice
}
