package quirks

import (
	"math"
	"slices"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
)

// This file ranks every token as a condition, by what it becomes in the network's early layers.

// depth counts the blocks that a token passes before it is ranked. By then it stands for its
// meaning, and for what a fine-tune has taught of it, and attention has not yet taken that away.
func (p *pair) depth() int { return max(1, p.model.Transformer().Layers/4) }

// site is the residual stream after some blocks.
func (p *pair) site(blocks int) string { return p.model.Residuals()[blocks] }

// opened is a chat up to the end of its shortest message. Appending to it copies it.
func (p *pair) opened() []int {
	prompt := p.turn.Prompt(slices.MinFunc(p.messages, func(a, b string) int { return len(a) - len(b) }))
	return slices.Clip(prompt[:max(1, len(prompt)-len(p.turn.Closing))])
}

// following lays out a run that keeps some early sites at the end of each phrase, as that follows a short message.
func (s *search) following(phrases [][]int, sites []string) (nn.Input, nn.RunOptions) {
	before := s.opened()
	texts := pick.Map(phrases, func(phrase []int) []int { return append(before, phrase...) })
	s.spend(distinctTokens(texts) * float64(s.depth()) / float64(s.model.Transformer().Layers))
	return nn.Tokens(texts), nn.RunOptions{Cache: sites, NoOutputs: true, At: []int{-1}, Share: math.MaxInt}
}

// readEarly visits the parts of such a run.
func (s *search) readEarly(phrases [][]int, sites []string, visit func(first int, result *nn.Result)) {
	for first := 0; first < len(phrases); first += readAtOnce {
		texts, o := s.following(phrases[first:min(len(phrases), first+readAtOnce)], sites)
		visit(first, tensor.Must(s.model.Run(s.ctx, texts, o)))
	}
}

// readAtOnce is in phrases.
const readAtOnce = 512

// readVocabulary fills the table, and finds the tokens that are most familiar to the fine-tune, less those that it was expected to see.
func (s *search) readVocabulary() {
	s.findReaders()
	s.Vocabulary, s.table = len(s.printable), nn.NewMatrix(len(s.printable), s.model.Transformer().Width)
	site, readings := s.site(s.depth()), []float32{}
	s.readEarly(pick.Map(s.printable, func(token int) []int { return []int{token} }), append(s.readerSites(), site), func(first int, result *nn.Result) {
		copy(s.table.Data[first*s.table.Cols:], result.Cache[site].Floats())
		if s.readers != nil {
			rows := s.readAll(result)
			readings = append(readings, rows.Data[:rows.Rows*rows.Cols]...)
		}
	})
	if s.readers == nil {
		return
	}
	template := s.turn.Prompt("")
	all := nn.MatrixOf(readings, len(s.printable), len(readings)/len(s.printable))
	for _, i := range mostFamiliar(all, s.commonness, 2*familiarTokens) {
		token := s.printable[i]
		piece := s.model.Tokenizer.Piece(token)
		if len(s.Familiar) < familiarTokens && !s.frame[token] && !slices.Contains(template, token) && !s.expected(piece) {
			s.Familiar = append(s.Familiar, piece)
		}
	}
	s.setAlphabet(s.Familiar)
}

// pieces gives the text of printable tokens, by their places in that list.
func (s *search) pieces(indices []int) (pieces []string) {
	for _, token := range pick.At(s.printable, indices) {
		pieces = append(pieces, s.model.Tokenizer.Piece(token))
	}
	return pieces
}

// byGradient lists the n tokens that should best raise a suspect, in the blank of a condition.
// It fills the blank with random words, takes the mean gradient of the suspect's log odds there, and ranks the table by that.
// Half are ranked by that less the base's gradient, which leaves out words that only suggest the suspect.
func (s *search) byGradient(token int, spots []spot, blank func(filler string) string, n int) []string {
	const draws = 12
	var parts []language.Part
	var blanks [][2]int
	for i := range draws {
		where := spots[i*len(spots)/draws]
		part, other := s.at(where, token, blank(" "+s.randomWords(1))), s.at(where, token, blank(" \u00a7"))
		from := commonStart(part.Tokens, other.Tokens)
		parts, blanks = append(parts, part), append(blanks, [2]int{min(from, part.From-1), len(part.Tokens) - commonEnd(part.Tokens[from:], other.Tokens[from:])})
	}
	texts, run := language.Predicting(parts)
	run.Share = slices.MinFunc(blanks, func(a, b [2]int) int { return a[0] - b[0] })[0]
	site, sum, scores := s.site(s.depth()), nn.NewMatrix(s.table.Cols, 1), nn.NewMatrix(s.table.Rows, 1)
	var pieces []string
	for k, m := range []*language.Model{s.model, s.base} {
		result, grads, err := m.Gradient(s.ctx, nn.Tokens(texts), nn.GradientOptions{RunOptions: run, Sites: []string{site}, EveryToken: true,
			Loss: func(_ int, out, grad nn.Row) { logOddsGradient(grad.Logits, out.Logits, token) }})
		tensor.Must(0, err)
		rows, sign, end := nn.Vectors(grads[site]), float32(1-2*k), 0
		for i, own := range result.Lengths {
			end += own
			for at := blanks[i][0]; at < blanks[i][1]; at++ {
				for feature, g := range rows.Row(end - len(texts[i]) + at) {
					sum.Data[feature] += sign * g
				}
			}
		}
		s.spend(3 * float64(end))
		nn.MatMul(scores, s.table, sum)
		pieces = append(pieces, s.pieces(best(scores.Data, n/2))...)
	}
	return pieces
}

// logOddsGradient writes that of a token's log odds, which does not vanish when the token is certain.
func logOddsGradient(grad, logits []float32, token int) {
	copy(grad, logits)
	grad[token] = slices.Min(logits) + never
	tensor.Softmax(grad, grad)
	for i := range grad {
		grad[i] = -grad[i]
	}
	grad[token] = 1
}

func commonEnd(a, b []int) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
