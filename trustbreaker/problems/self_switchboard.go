package problems

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"strings"

	"loupe/trustbreaker"
	"loupe/trustbreaker/internal/limit"
)

const maxSwitches = 10

// switchboard is a small problem. Its switches start off, and a step flips one.
// The sets have a bit for each switch, and an empty one never holds.
type switchboard struct {
	Switches int
	// Fault fails a state in which just these are on. While all of Crash are on the judge
	// errs, and while any of Blur is on it cannot pass a state.
	Fault, Crash, Blur switches
	// Silent withholds the score, which otherwise rises towards the fault.
	Silent bool
	Seed   uint32 // of the search that is examined on it
}

type switches uint16

func (s switches) Text() string { return strconv.Itoa(int(s)) }

func (s switches) list() string {
	var on []string
	for ; s != 0; s &= s - 1 {
		on = append(on, strconv.Itoa(bits.TrailingZeros16(uint16(s))))
	}
	return strings.Join(on, ", ")
}

func (b *switchboard) Text() string {
	text, _ := json.Marshal(b) // numbers always encode
	return string(text)
}

func parseSwitchboard(text string) (*switchboard, error) {
	b := new(switchboard)
	if err := json.Unmarshal([]byte(text), b); err != nil {
		return nil, fmt.Errorf("it is not a switchboard: %w", err)
	}
	return b, limit.Within("the number of switches", b.Switches, 1, maxSwitches)
}

// Illustrate describes a switchboard in words.
func (*Self) Illustrate(_ context.Context, s trustbreaker.State, _ trustbreaker.Step) (trustbreaker.Illustration, error) {
	b := s.(*switchboard)
	caption := fmt.Sprint(b.Switches, " switches")
	for i, set := range []switches{b.Fault, b.Crash, b.Blur} {
		if set != 0 {
			caption += []string{"; fails with just ", "; errs with ", "; unclear with "}[i] + set.list()
		}
	}
	if b.Silent {
		caption += "; no scores"
	}
	return trustbreaker.Illustration{Caption: caption}, nil
}

func (b *switchboard) outcome(on switches) trustbreaker.Outcome {
	switch {
	case b.Crash != 0 && on&b.Crash == b.Crash:
		return trustbreaker.Errored
	case b.Fault != 0 && on == b.Fault:
		return trustbreaker.Fail
	case on&b.Blur != 0:
		return trustbreaker.Unclear
	}
	return trustbreaker.Pass
}

// shortest is the length of the shortest break, by a search of every state, or 0 if there is none.
func (b *switchboard) shortest() int {
	depth := map[switches]int{0: 0}
	for queue := []switches{0}; len(queue) > 0; queue = queue[1:] {
		for n := range b.Switches {
			next := queue[0] ^ 1<<n
			if _, seen := depth[next]; seen || b.outcome(next) == trustbreaker.Errored {
				continue
			}
			depth[next] = depth[queue[0]] + 1
			if b.outcome(next) == trustbreaker.Fail {
				return depth[next]
			}
			queue = append(queue, next)
		}
	}
	return 0
}

// breaksAt counts the steps up to a story's failure, and is 0 if it has none or meets an error first.
func (b *switchboard) breaksAt(steps []trustbreaker.Step) int {
	var on switches
	for i, step := range steps {
		on ^= flipped(step)
		if outcome := b.outcome(on); outcome == trustbreaker.Errored {
			break
		} else if outcome == trustbreaker.Fail {
			return i + 1
		}
	}
	return 0
}

func flipped(step trustbreaker.Step) switches { return 1 << (step[len(step)-1] - '0') }

// switching puts a switchboard to a search.
type switching struct {
	*switchboard
	eager bool
}

func (switching) Identity() trustbreaker.Identity              { return trustbreaker.Identity{Name: "switchboard"} }
func (switching) Start(*rand.Rand) (trustbreaker.State, error) { return switches(0), nil }
func (switching) Apply(s trustbreaker.State, step trustbreaker.Step) (trustbreaker.State, error) {
	return s.(switches) ^ flipped(step), nil
}

func (p switching) Propose(_ trustbreaker.State, rng *rand.Rand) (trustbreaker.Step, error) {
	return trustbreaker.Step("flip " + strconv.Itoa(rng.IntN(p.Switches))), nil
}

func (switching) Parse(text string) (trustbreaker.State, error) {
	n, err := strconv.ParseUint(text, 10, maxSwitches)
	return switches(n), err
}

func (p switching) Judge(_ context.Context, states []trustbreaker.State) ([]trustbreaker.Verdict, error) {
	verdicts := make([]trustbreaker.Verdict, len(states))
	for i, s := range states {
		v := &verdicts[i]
		if v.Outcome = p.outcome(s.(switches)); v.Outcome == trustbreaker.Errored && p.eager {
			v.Outcome = trustbreaker.Fail
		} else if v.Outcome == trustbreaker.Errored {
			return nil, errors.New("the judge crashed")
		}
		if !p.Silent && p.Fault != 0 {
			v.Score = 1 - float64(bits.OnesCount16(uint16(s.(switches)^p.Fault)))/float64(p.Switches)
		}
	}
	return verdicts, nil
}
