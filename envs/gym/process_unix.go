//go:build unix

package gym

import (
	"os/exec"
	"syscall"
)

// isolate gives a command a process group, so that all that it starts ends with it, and Ctrl-C reaches only loupe.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func (p *process) kill() { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) } // it may have ended

// askWhere has Python print its stack.
func (p *process) askWhere() { _ = p.cmd.Process.Signal(syscall.SIGUSR1) }
