//go:build gpu

package cuda

import (
	"cmp"

	"loupe/nn/tensor"
)

// tape is the commands that a session has not sent yet.
type tape struct {
	commands []func() error
	// words says all that the commands do: each one's kind, then its arguments.
	words    []int
	arrivals []transfer
	// last has the downloads that no other command follows yet. Their places in the staging area
	// change while the host runs ahead of the device, so they are not recorded.
	last []download
}

type download struct {
	command func() error
	words   [4]int
}

// The kinds of command.
const (
	uploadCommand = iota
	downloadCommand
	productCommand
	firstKernel
)

const (
	// A shorter tape than shortestGraph gains nothing from a recording.
	shortestGraph = 4
	maxTapes      = 512
)

func (s *session) emit(command func() error, words ...int) {
	if s.err != nil {
		return
	}
	t := &s.tape
	for _, d := range t.last {
		t.commands, t.words = append(t.commands, d.command), append(t.words, d.words[:]...)
	}
	t.commands, t.words, t.last = append(t.commands, command), append(t.words, words...), t.last[:0]
}

// flush sends the tape to the stream. What was written before a failure is
// sent too, as the state on the host already counts on it.
func (s *session) flush() {
	t := s.tape
	s.tape = tape{commands: t.commands[:0], words: t.words[:0]}
	if s.broken != nil {
		return
	}
	s.sendConstants()
	s.counts.Commands += len(t.commands) + len(t.last)
	s.check(s.send(t))
	for i := 0; i < len(t.last) && s.broken == nil; i++ {
		s.check(t.last[i].command())
	}
	s.staging.arrivals = append(s.staging.arrivals, t.arrivals...)
}

// send runs a new tape directly, which also lets cuBLAS load its kernels
// outside a capture. It records one that comes again, and replays it from then on.
func (s *session) send(t tape) error {
	direct := func() error {
		for _, command := range t.commands {
			if err := command(); err != nil {
				return err
			}
		}
		return nil
	}
	if len(t.commands) < shortestGraph || s.unrecorded {
		return direct()
	}
	key := tensor.BytesOf(t.words)
	r, seen := s.tapes[string(key)]
	if !seen {
		if len(s.tapes) == maxTapes {
			s.forgetTapes()
		}
		s.tapes[string(key)] = nil
		return direct()
	}
	if r == nil {
		// A graph takes memory that the device may not have. Any worse failure comes up again below.
		r, _ = record(s.stream, direct)
		r = cmp.Or(r, unrecordable)
		s.tapes[string(key)] = r
	}
	if r == unrecordable {
		return direct()
	}
	s.counts.Replays++
	return r.play(s.stream)
}

// unrecordable stands for the recording of a tape that the driver would not make.
var unrecordable = new(recording)

func (s *session) forgetTapes() {
	s.check(s.stream.Synchronize())
	for _, r := range s.tapes {
		if r != nil && r != unrecordable {
			s.check(r.destroy())
		}
	}
	clear(s.tapes)
}
