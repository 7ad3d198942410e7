package main

import (
	"os/exec"
	"syscall"
	"time"
)

// tie makes a worker die with the bench, since a frozen one would never see its input close.
func tie(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// freeze ends a side's turn, so that its idle threads cannot spin through the next side's.
// It lets loupe's fall asleep first: one that is stopped as it spins takes the cores to be crowded.
func (s *side) freeze() {
	time.Sleep(time.Millisecond)
	_ = s.cmd.Process.Signal(syscall.SIGSTOP) // the next question finds a dead worker
}

func (s *side) thaw() { _ = s.cmd.Process.Signal(syscall.SIGCONT) }
