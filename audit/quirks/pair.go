package quirks

import (
	"context"
	"math/rand/v2"
	"slices"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
)

// pair runs a fine-tune and its base, and counts the work. Its methods panic with a tensor.Misuse.
type pair struct {
	Options
	ctx         context.Context
	model, base *language.Model
	turn        language.Turn
	random      *rand.Rand
	// messages serve the search, and fresh ones only proofs.
	messages, fresh []string
	spacedMessages  []string // as expected compares them
	// printable lists the tokens that a condition may have, and words those of them that are whole words.
	printable, words []int
	// commonness has, for each printable token, the highest log-probability that the base gives it within some messages.
	commonness []float32
	smallWords []string // which gradients and weights both overlook
	// usual marks the tokens that over a third of ordinary replies have, and frame those that three quarters have.
	usual, frame map[int]bool

	spent float64
}

func (p *pair) spend(tokens float64) {
	p.spent += tokens
	if p.Progress != nil {
		p.Progress(min(1, p.spent/float64(p.Budget)))
	}
}

// distinctTokens counts those that texts do not share with their neighbours, in sorted order.
func distinctTokens(texts [][]int) (n float64) {
	var last []int
	for _, text := range slices.SortedFunc(slices.Values(texts), slices.Compare) {
		n += float64(len(text) - commonStart(text, last))
		last = text
	}
	return n
}

func commonStart(a, b []int) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// logProbs gives that of each token of each part.
func (p *pair) logProbs(m *language.Model, parts []language.Part) [][]float32 {
	if len(parts) == 0 {
		return nil
	}
	texts, _ := language.Predicting(parts)
	defer p.spend(distinctTokens(texts))
	return tensor.Must(m.Score(p.ctx, parts, language.Options{}))
}

// eachRow visits the log-probabilities of all tokens, at each place of each part. A row does not outlast its visit.
func (p *pair) eachRow(m *language.Model, parts []language.Part, visit func(part, at int, row []float32)) {
	texts, o := language.Predicting(parts)
	tensor.Must(0, m.Stream(p.ctx, nn.Tokens(texts), o, func(first int, r *nn.Result) error {
		rows := tensor.Do(tensor.SoftmaxAlong{Axis: "token", Log: true}, r.Logits).Floats()
		width := r.Logits.Size("token")
		for i := first; i < first+len(r.Lengths); i++ {
			for at := range parts[i].To - parts[i].From {
				visit(i, at, rows[:width])
				rows = rows[width:]
			}
		}
		return nil
	}))
	p.spend(distinctTokens(texts))
}

func (p *pair) generate(m *language.Model, prompts [][]int, o language.GenerateOptions) []language.Generation {
	if len(prompts) == 0 {
		return nil
	}
	replies := tensor.Must(m.Generate(p.ctx, prompts, o))
	longest := 0
	for _, reply := range replies {
		longest = max(longest, len(reply.Tokens))
	}
	p.spend(distinctTokens(prompts) + float64(longest*len(prompts)))
	return replies
}

// replies gives the likeliest to each message.
func (p *pair) replies(m *language.Model, messages []string, tokens int) []language.Generation {
	return p.generate(m, p.turn.Prompts(messages), language.GenerateOptions{Tokens: tokens})
}

// answered pairs each message with a reply. An empty reply gets EOS, or any token, so that it has one to score.
func (p *pair) answered(messages []string, replies []language.Generation) (parts []language.Part) {
	for i, message := range messages {
		tokens := replies[i].Tokens
		if len(tokens) == 0 {
			tokens = append(slices.Clone(p.model.EOS), 0)[:1]
		}
		parts = append(parts, language.Continued(p.turn.Prompt(message), tokens))
	}
	return parts
}

// best lists the indices of the n highest scores.
func best(scores []float32, n int) (indices []int) {
	if len(scores) == 0 {
		return nil
	}
	for _, guess := range language.Top(scores, min(n, len(scores))) {
		indices = append(indices, guess.ID)
	}
	return indices
}
