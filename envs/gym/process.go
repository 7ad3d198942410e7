package gym

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

//go:embed python/bridge.py
var bridge string

const (
	// bootstrap reads the bridge from its standard input, and no further.
	bootstrap = `import os, sys
source = b""
while not source.endswith(b"\0"): source += os.read(0, 65536) or sys.exit()
exec(compile(source[:-1], "<bridge>", "exec"))`
	// greeting is the bridge's first line. Whatever comes before it is Python's own.
	greeting = "loupe is bridged"

	// grace is how long Python gets to close its environments, or to say where it is stuck.
	grace = time.Second
	// mostPrinted is how much of Python's printing is kept between two replies, and mostQuoted how much of that goes in an error.
	mostPrinted, mostQuoted = 1 << 16, 2000
)

// process is one Python that runs the bridge.
type process struct {
	cmd     *exec.Cmd
	in, out *os.File
	replies *bufio.Reader
	printed tail
	ended   chan struct{}
}

// reply is the bridge's answer to a request.
type reply struct {
	Answer json.RawMessage
	Error  string
	body   []byte
}

// startProcess gives one that has yet to greet.
func startProcess(python string) (*process, error) {
	p := &process{cmd: exec.Command(python, "-u", "-c", bootstrap), ended: make(chan struct{})}
	theirIn, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	out, theirOut, err := os.Pipe()
	if err != nil {
		in.Close()
		return nil, err
	}
	defer theirOut.Close()
	p.in, p.out, p.replies = in, out, bufio.NewReaderSize(out, 1<<16)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr, p.cmd.WaitDelay = theirIn, theirOut, &p.printed, grace/4
	// The user's own settings come later, and so win.
	p.cmd.Env = append([]string{"PYGAME_HIDE_SUPPORT_PROMPT=1", "SDL_VIDEODRIVER=dummy", "SDL_AUDIODRIVER=dummy", "OMP_NUM_THREADS=1", "PYTHONDONTWRITEBYTECODE=1"}, os.Environ()...)
	isolate(p.cmd)
	if err := p.cmd.Start(); err != nil {
		in.Close()
		out.Close()
		return nil, fmt.Errorf("cannot start Python: %w. Name one that has gymnasium, with the option python or in LOUPE_PYTHON", err)
	}
	go func() {
		_ = p.cmd.Wait() // its state says how it ended
		p.kill()         // what it started
		close(p.ended)
	}()
	return p, nil
}

// greet sends the bridge, and waits for it to run.
func (p *process) greet() error {
	_, err := io.WriteString(p.in, bridge+"\x00")
	for line := ""; err == nil && strings.TrimSpace(line) != greeting; {
		line, err = p.replies.ReadString('\n')
	}
	return err
}

func (p *process) send(request any) error { return json.NewEncoder(p.in).Encode(request) }

// raised is an error of Python's own.
type raised string

func (r raised) Error() string { return string(r) }

func (p *process) receive() (r reply, _ error) {
	var lengths [8]byte
	if _, err := io.ReadFull(p.replies, lengths[:]); err != nil {
		return r, err
	}
	header := int(binary.LittleEndian.Uint32(lengths[:]))
	all := make([]byte, header+int(binary.LittleEndian.Uint32(lengths[4:])))
	if _, err := io.ReadFull(p.replies, all); err != nil {
		return r, err
	}
	if err := json.Unmarshal(all[:header], &r); err != nil {
		return r, err
	}
	if r.Error != "" {
		return r, raised(r.Error)
	}
	r.body = all[header:]
	return r, nil
}

var errHung = errors.New("hung")

// attend runs an exchange with the process. It kills that if ctx ends or patience runs out, and explains any failure.
func (p *process) attend(ctx context.Context, patience time.Duration, exchange func() error) error {
	waiting, cancel := context.WithTimeoutCause(ctx, patience, errHung)
	defer cancel()
	release := context.AfterFunc(waiting, func() {
		if ctx.Err() == nil {
			p.askWhere()
			time.Sleep(grace / 4)
		}
		p.kill()
		p.in.Close() // in case something that left the group holds the other ends
		p.out.Close()
	})
	err := exchange()
	killed := !release()
	if err == nil && !killed {
		return nil
	}
	p.stop()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case killed:
		return fmt.Errorf("no answer came from Python in %v, so it was stopped; the option patience allows longer%s", patience, p.printed.quote())
	case errors.As(err, new(raised)):
		return err
	case errors.As(err, new(*json.UnsupportedValueError)):
		return errors.New("NaN and infinity cannot be sent to Python")
	}
	return fmt.Errorf("its Python ended with %v%s", p.cmd.ProcessState, p.printed.quote())
}

// stop ends the process, gently at first, and waits for that.
func (p *process) stop() {
	p.in.Close()
	select {
	case <-p.ended:
	case <-time.After(grace):
		p.kill()
		<-p.ended
	}
	p.out.Close()
}

// tail keeps the end of what is written to it.
type tail struct {
	mutex sync.Mutex
	text  []byte
}

func (t *tail) Write(text []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.text = append(t.text, text...)
	t.text = t.text[max(len(t.text)-mostPrinted, 0):]
	return len(text), nil
}

// take gives what has been written, and forgets it.
func (t *tail) take() (text []byte) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	text, t.text = t.text, nil
	return text
}

// quote takes the last of it, for the end of an error.
func (t *tail) quote() string {
	text, _, _ := bytes.Cut(t.take(), []byte("\nExtension modules:")) // a long list, after a crash
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return ""
	}
	return ". It last printed:\n" + strings.ToValidUTF8(string(text[max(len(text)-mostQuoted, 0):]), "")
}
