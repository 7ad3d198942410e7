//go:build gpu

package cuda

import (
	"unsafe"

	"gorgonia.org/cu"

	"loupe/internal/ceil"
	"loupe/internal/parallel"
	"loupe/nn/tensor"
)

// staging is the pinned memory that every copy passes through. It fills from
// the start, and empties whenever a session waits for the stream.
type staging struct {
	room []byte
	used int
	// arrivals are the downloads sent to the stream since then.
	arrivals []transfer
	ring     struct {
		room []byte
		used int
	}
}

const ringBytes = 4 * pageBytes

const stagingBytes = 64 << 20

// lines is count runs of bytes in the host's memory, which lie end to end on the device.
type lines struct {
	data                 []byte
	count, width, stride int
}

func whole(data []byte) lines { return lines{data, 1, len(data), 0} }

// transfer is the bytes of host from first on, and their place in staging.
type transfer struct {
	host   lines
	first  int
	staged []byte
}

// move copies between the two, on several threads if there is much to copy.
func (t transfer) move(outwards bool) {
	const share = 256 << 10
	parallel.For(ceil.Div(len(t.staged), share), func(i int) {
		staged := t.staged[i*share : min((i+1)*share, len(t.staged))]
		for at := t.first + i*share; len(staged) > 0; {
			from, to := t.host.data[at/t.host.width*t.host.stride:][at%t.host.width:t.host.width], staged
			if !outwards {
				from, to = to, from
			}
			n := copy(to, from)
			at, staged = at+n, staged[n:]
		}
	})
}

// stage cuts host into pieces that fit, and calls visit with each.
func (s *session) stage(host lines, kind int, device ptr, visit func(t transfer, at cu.DevicePtr, staged unsafe.Pointer, words [4]int)) {
	for first, size := 0, host.count*host.width; first < size && s.err == nil; {
		n := min(size-first, len(s.staging.room))
		if s.staging.used+n > len(s.staging.room) {
			s.wait()
			continue
		}
		t := transfer{host, first, s.staging.room[s.staging.used:][:n]}
		visit(t, cu.DevicePtr(int(device)+first), unsafe.Pointer(&t.staged[0]), [4]int{kind, int(device) + first, s.staging.used, n})
		s.staging.used, first = s.staging.used+ceil.To(n, 256), first+n
	}
}

// write copies from the host, which is free to change once it returns.
func (s *session) write(to ptr, from lines) {
	s.stage(from, uploadCommand, to, func(t transfer, at cu.DevicePtr, staged unsafe.Pointer, words [4]int) {
		t.move(true)
		s.counts.Uploaded += len(t.staged)
		s.emit(func() error { return cu.MemcpyHtoDAsync(at, staged, int64(len(t.staged)), s.stream) }, words[:]...)
	})
}

// writeAhead copies at most a page at once, so before what is on the tape. Those copies have a ring of their own.
func (s *session) writeAhead(to ptr, data []byte) {
	ring := &s.staging.ring
	if ring.room == nil {
		room, err := allocPinned(ringBytes)
		if err != nil {
			s.check(err)
			return
		}
		ring.room = room
	} else if ring.used+len(data) > ringBytes {
		s.check(s.stream.Synchronize())
		ring.used = 0
	}
	staged := ring.room[ring.used:][:len(data)]
	ring.used += ceil.To(copy(staged, data), 256)
	s.counts.Commands, s.counts.Uploaded = s.counts.Commands+1, s.counts.Uploaded+len(data)
	s.check(cu.MemcpyHtoDAsync(cu.DevicePtr(to), unsafe.Pointer(&staged[0]), int64(len(data)), s.stream))
}

// read copies to the host, by the end of the next wait.
func (s *session) read(to lines, from ptr) {
	s.stage(to, downloadCommand, from, func(t transfer, at cu.DevicePtr, staged unsafe.Pointer, words [4]int) {
		s.counts.Downloaded += len(t.staged)
		s.expects, s.tape.arrivals = true, append(s.tape.arrivals, t)
		s.tape.last = append(s.tape.last, download{func() error { return cu.MemcpyDtoHAsync(staged, at, int64(len(t.staged)), s.stream) }, words})
	})
}

// upload gives a new buffer holding x, or the null pointer for an empty x.
func upload[T any](s *session, x []T) ptr {
	data := tensor.BytesOf(x)
	p := s.alloc(ceil.Div(len(data), 4))
	s.write(p, whole(data))
	return p
}

func (s *session) download(to []float32, from ptr) { s.read(whole(tensor.BytesOf(to)), from) }

// wait returns once the device has done all that it was given.
func (s *session) wait() {
	s.flush()
	s.counts.Waits++
	s.check(s.stream.Synchronize())
	if s.broken == nil {
		for _, t := range s.staging.arrivals {
			t.move(false)
		}
	}
	s.staging.used, s.staging.ring.used, s.staging.arrivals, s.expects = 0, 0, nil, false
}
