package problems

import (
	"testing"

	"loupe/trustbreaker"
)

func TestTheSearchReportsNothingFalseOnItself(t *testing.T) {
	for _, breaker := range []string{"random", "evolution", "learned"} {
		r, err := (&Self{Breaker: breaker, Budget: 40}).Rates(t.Context(), 40, 1)
		if err != nil || r.False.Value != 0 || !(r.Missed.Value > 0 && r.Missed.Value < 1) {
			t.Errorf("%s: %v, with %+v", breaker, err, r)
		}
	}
}

func TestSelfCatchesAnEagerSearch(t *testing.T) {
	for eager, want := range map[bool]trustbreaker.Outcome{false: trustbreaker.Pass, true: trustbreaker.Fail} {
		p := &Self{Breaker: "random", Budget: 40, Eager: eager}
		end, err := trustbreaker.Replay(t.Context(), p, &switchboard{Switches: 5}, []trustbreaker.Step{"crash the judge at switch 2"})
		if err != nil || end.Depth != 1 || end.Verdict.Outcome != want || eager && end.Verdict.Kind != FalseBreak {
			t.Errorf("eager %t: %v, with %+v", eager, err, end)
		}
	}
}

func TestExhaustiveSearchStopsAtErrors(t *testing.T) {
	for want, b := range map[int]switchboard{3: {Switches: 5, Fault: 0b111, Crash: 0b1001}, 0: {Switches: 5, Fault: 0b111, Crash: 0b11}} {
		if got := b.shortest(); got != want {
			t.Errorf("%+v has a break of %d steps, want %d", b, got, want)
		}
	}
}
