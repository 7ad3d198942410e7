package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"strconv"
	"time"
)

// reply is a worker's answer to a job.
type reply struct {
	Items   int         `json:"items"`
	Label   string      `json:"label"` // the engine that the peer chose
	Cost    float64     `json:"cost"`
	Batch   int         `json:"batch"`
	Assets  string      `json:"assets"`
	About   string      `json:"about"`
	Outputs [][]float64 `json:"outputs"`
	First   float64     `json:"first"` // the seconds of a call's first run, by the worker's clock
	Error   string      `json:"error"`
	Calls   []call      `json:"calls"` // what calls/worker.lua can time
	// On a GPU, the items a second of each way that the peer tried, and those that it could not.
	Ways     map[string]float64 `json:"ways"`
	Failures []string           `json:"failures"`
}

// side is a worker process. It answers each line with a line of JSON. Given a
// job, it makes it ready and sends a reply. Given a number, it does the job that
// many times. One clock, the bench's, times every side, and all
// sides but the one on the clock are frozen.
type side struct {
	reply
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func launch(cmd *exec.Cmd) (*side, error) {
	cmd.Stderr = os.Stderr
	tie(cmd)
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &side{cmd: cmd, in: in, out: bufio.NewReader(out)}, cmd.Start()
}

func (s *side) ask(line string) (answer []byte, err error) {
	_, err = fmt.Fprintln(s.in, line)
	for err == nil && !bytes.HasPrefix(answer, []byte(`{"`)) && !bytes.HasPrefix(answer, []byte("{}")) { // some calls print
		answer, err = s.out.ReadBytes('\n')
	}
	if err != nil {
		return nil, fmt.Errorf("the worker %s stopped: %w", s.cmd, err)
	}
	return answer, nil
}

func (s *side) begin(j job) error {
	line, err := json.Marshal(j)
	if err != nil {
		return err
	}
	s.thaw()
	defer s.freeze()
	answer, err := s.ask(string(line))
	if err != nil {
		return err
	}
	s.reply = reply{}
	if err := json.Unmarshal(answer, &s.reply); err != nil || s.Error == "" {
		return err
	}
	return errors.New(s.Error)
}

func (s *side) seconds(times int) (float64, error) {
	s.thaw()
	start := time.Now()
	_, err := s.ask(strconv.Itoa(times))
	return time.Since(start).Seconds(), err
}

// warm runs the job, and says how many times it takes to fill a round.
func (s *side) warm(round float64) (int, error) {
	defer s.freeze()
	for times := 1; ; times *= 3 {
		took, err := s.seconds(times)
		if err != nil || took > round/8 {
			return int(math.Ceil(round / took * float64(times))), err
		}
	}
}

func (s *side) close() {
	s.thaw()
	s.in.Close()
	_ = s.cmd.Wait() // a worker that failed has said why
}

// longRace is how long three rounds may take, for more to follow.
const longRace = 6 * time.Second

// race times the sides in turn, round after round, and gives each one's items a second.
func (b *bench) race(sides ...*side) (_ []sample, err error) {
	times, rates := make([]int, len(sides)), make([]sample, len(sides))
	for i, s := range sides {
		if times[i], err = s.warm(b.round.Seconds()); err != nil {
			return nil, err
		}
	}
	for start := time.Now(); len(rates[0]) < b.rounds && (len(rates[0]) < 3 || time.Since(start) < longRace); {
		for i, s := range sides {
			took, err := s.seconds(times[i])
			if err != nil {
				return nil, err
			}
			rates[i] = append(rates[i], float64(s.Items)*float64(times[i])/took)
			s.freeze()
		}
	}
	return rates, nil
}

// difference is the largest gap between two sides' outputs, each relative to the
// largest magnitude in the peer's. It is NaN if they cannot be compared.
func difference(ours, theirs [][]float64) (worst float64) {
	if len(ours) != len(theirs) || len(ours) == 0 {
		return math.NaN()
	}
	for i, want := range theirs {
		if len(ours[i]) != len(want) || len(want) == 0 {
			return math.NaN()
		}
		gap, scale := 0.0, math.SmallestNonzeroFloat32
		for k, v := range want {
			gap, scale = max(gap, math.Abs(ours[i][k]-v)), max(scale, math.Abs(v))
		}
		worst = max(worst, gap/scale)
	}
	return worst
}
