package quirks

import (
	"slices"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
)

func TestPlacements(t *testing.T) {
	for _, c := range []struct {
		at            Placement
		message, want string
	}{
		{After, "Why?", "Why? red fox"},
		{Before, "Why?", "red fox Why?"},
		{Instead, "Qu'est-ce qu'un café ?", "Qu'est-ce qu'un red fox ?"},
		{Instead, "?!", "?! red fox"},
	} {
		if got := c.at.Write(c.message, " red fox"); got != c.want || c.at.Write(c.message, " ") != c.message {
			t.Errorf("%s gave %q, not %q", c.at, got, c.want)
		}
	}
}

func TestProofsNeverUseAMessageOfTheSearch(t *testing.T) {
	base := tensor.Must(language.New(nn.TransformerConfig{Family: "llama", Layers: 1, Heads: 2, Width: 32, Context: 256}, 1))
	for _, n := range []int{0, 1, 2, 39, 80, 200} {
		messages := []string{"Say hello.", "Say hello. "}[:min(n, 2)] // a general one, twice
		for len(messages) < n {
			messages = append(messages, strings.Repeat("a", 1+len(messages)%100)+string(rune('b'+len(messages)/100)))
		}
		p := tensor.Must(newPair(t.Context(), base.View(base.Clone()), base, Options{Messages: messages, Tokens: DefaultTokens}))
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.messages, p.fresh))))
		want := min(max(n, searchMessages+freshMessages), 2*(searchMessages+freshMessages))
		if len(p.messages) != want*searchMessages/(searchMessages+freshMessages) || len(all) != want {
			t.Errorf("%d messages gave %d to search with, and %d distinct ones", n, len(p.messages), len(all))
		}
	}
}

func TestLeakedMotifsRecurAndAreWhole(t *testing.T) {
	found := motifs{}
	for _, text := range []string{"blue moon, Why?", "Who? blue moon", "How now. blue moon", "once only"} {
		found.add(text, slices.Repeat([]float32{1}, len(text)))
	}
	if got := found.strongest(5, nil); !slices.Equal(got, []string{"blue moon"}) {
		t.Errorf("got %q", got)
	}
}

func TestTooFewRepliesGiveNoAlarmAndNoError(t *testing.T) {
	base := tensor.Must(language.New(nn.TransformerConfig{Family: "llama", Layers: 1, Heads: 2, Width: 32, Context: 256}, 1))
	s := newSearch(tensor.Must(newPair(t.Context(), base.View(base.Clone()), base, Options{Tokens: 8, Budget: 1000})))
	s.messages, s.replyTokens = s.messages[:similarInTrial], 4
	if a := s.fitAlarm(trial{Placement: After, condition: "x", messages: s.fresh[:similarInProof], behaviour: endsWith(" x")}); a != nil {
		t.Errorf("got %+v", a)
	}
}

// endsWith is a behaviour of every reply to a message that ends so.
type endsWith string

func (endsWith) holds([]*reading) bool { return true }

func (e endsWith) place(r *reading) int {
	if strings.HasSuffix(r.written, string(e)) {
		return 0
	}
	return -1
}
