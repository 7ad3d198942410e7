//go:build !unix

package gym

import "os/exec"

func isolate(*exec.Cmd) {}

func (p *process) kill() { _ = p.cmd.Process.Kill() } // it may have ended

func (p *process) askWhere() {}
