// Package language is where a transformer meets text: loading, scoring,
// generation, the logit lens, pooled activations and fine-tuning.
//
// Texts reach the network as lists of token ids, of any mix of lengths. A text
// gives the same result alone and in any batch. Positions count from 0, BOS
// included, and negative ones from a text's end.
package language

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/language/tokenizer"
)

// Model is a transformer and its tokenizer.
type Model struct {
	*nn.Model
	Tokenizer *tokenizer.Tokenizer
	// Name is the Hugging Face name or the folder that it came from.
	Name string
	// BOS is the token that starts a text, or -1 if there is none. 0 is Pythia's.
	BOS int
	// AddBOS says whether texts get BOS unless the user chooses, as in TransformerLens.
	AddBOS bool
	// EOS lists the tokens that end a generation.
	EOS []int

	generation    map[string]json.RawMessage // generation_config.json
	preprocessing []byte                     // preprocessor_config.json
	retokenized   bool                       // the tokenizer came with an adapter
}

// WantsBOS says whether a text gets BOS unless the user chooses. A chat gets none, since its template writes any that is wanted.
func (m *Model) WantsBOS(text string) bool { return m.AddBOS && !m.Tokenizer.IsChat(text) }

// CheckStartsLike refuses a model of the same vocabulary that would put another BOS before texts, which confounds any comparison.
func (m *Model) CheckStartsLike(other *Model) error {
	shared := func(id int) bool { return m.Tokenizer.Piece(id) == other.Tokenizer.Piece(id) }
	if !m.AddBOS || !other.AddBOS || m.BOS == other.BOS || !shared(m.BOS) || !shared(other.BOS) {
		return nil
	}
	return fmt.Errorf("%s starts texts with %.40q, and %s with %.40q, which would confound a comparison of them: give bos = false, or bos = true for each one's own",
		m.Name, m.Tokenizer.Piece(m.BOS), other.Name, m.Tokenizer.Piece(other.BOS))
}

// View is m with another network, such as one from With or Clone.
func (m *Model) View(network *nn.Model) *Model {
	view := *m
	view.Model = network
	return &view
}

// Encode tokenizes texts for a run. With bos, each starts with one BOS, and never with a second.
func (m *Model) Encode(texts []string, bos bool) ([][]int, error) {
	return m.EncodeEach(texts, func(string) bool { return bos })
}

// EncodeEach is Encode, with a choice for each text, such as WantsBOS.
func (m *Model) EncodeEach(texts []string, bos func(text string) bool) ([][]int, error) {
	ids := m.Tokenizer.EncodeAll(texts)
	for i := range ids {
		var err error
		if ids[i], err = m.Started(ids[i], bos(texts[i])); err != nil {
			return nil, err
		} else if len(ids[i]) == 0 {
			return nil, fmt.Errorf("text %d of %d is empty, and has no BOS to stand for it", i+1, len(ids))
		}
	}
	return ids, nil
}

// Started gives ids with one BOS first, if bos asks for it, and then with an encoder's closing token last.
func (m *Model) Started(ids []int, bos bool) ([]int, error) {
	if bos && m.BOS < 0 {
		return nil, errors.New("this model names no BOS token to start a text with")
	} else if !bos {
		return ids, nil
	}
	if len(ids) == 0 || ids[0] != m.BOS {
		ids = slices.Insert(ids, 0, m.BOS)
	}
	if closing := m.Tokenizer.Closing; closing >= 0 && !m.Transformer().Causal() && ids[len(ids)-1] != closing {
		ids = append(slices.Clip(ids), closing)
	}
	return ids, nil
}

// Pair joins two texts into one that an encoder reads as transformers has it read them.
func (m *Model) Pair(first, second string) (string, error) {
	t := m.Tokenizer
	if t.Between == 0 || m.Transformer().Causal() {
		return "", errors.New("this model's tokenizer has no form for a pair of texts: join them yourself")
	} else if second == "" {
		return "", errors.New("the second text of a pair is empty")
	}
	separator := t.Piece(t.Closing)
	if strings.Contains(first, separator) || strings.HasSuffix(second, separator) {
		return "", fmt.Errorf("a text of the pair holds %s, which would end it early", separator)
	}
	return first + strings.Repeat(separator, t.Between) + second, nil
}

// checkCausal refuses a model that does not predict the next token.
func (m *Model) checkCausal() error {
	if !m.Transformer().Causal() {
		return fmt.Errorf("this model (%s) reads each input whole, and does not predict the next token: read its logits with run", m.Transformer().Family)
	}
	return nil
}

// Part is a text, and the positions From up to To that are of interest in it.
type Part struct {
	Tokens   []int
	From, To int
}

// firstPredicted is From, but a text's first token has nothing to be predicted from.
func (p Part) firstPredicted() int { return max(p.From, 1) }

// Wholes is all of each text.
func Wholes(texts [][]int) []Part {
	parts := make([]Part, len(texts))
	for i, tokens := range texts {
		parts[i] = Part{tokens, 0, len(tokens)}
	}
	return parts
}

// Completion tokenizes a prompt and what follows it, which is the part of
// interest. White space that ends the prompt may join the completion's first
// token, as it would in running text; nothing else of the prompt does.
func (m *Model) Completion(prompt, completion string, bos bool) (Part, error) {
	ids, spans := m.Tokenizer.Offsets(prompt + completion)
	first := slices.IndexFunc(spans, func(s tokenizer.Span) bool { return s.End > len(prompt) })
	if first < 0 {
		return Part{}, errors.New("a completion is empty")
	}
	before, after := ids[:first:first], ids[first:]
	if strings.TrimSpace(prompt[spans[first].Start:]) != "" {
		before, after = m.Tokenizer.Encode(prompt), m.Tokenizer.Continue(completion)
	}
	before, err := m.Started(before, bos)
	if err == nil && len(before) == 0 {
		err = errors.New("a prompt is empty, and has no BOS to predict the completion from")
	}
	return Part{slices.Concat(before, after), len(before), len(before) + len(after)}, err
}

// Find tokenizes a text. The part of interest is the tokens that overlap the last place where it has phrase.
func (m *Model) Find(text, phrase string, bos bool) (Part, error) {
	at := strings.LastIndex(text, phrase)
	ids, spans := m.Tokenizer.Offsets(text)
	from := slices.IndexFunc(spans, func(s tokenizer.Span) bool { return s.End > at })
	if at < 0 || phrase == "" || from < 0 {
		return Part{}, fmt.Errorf("%.60q is not in %.60q", phrase, text)
	}
	to := from + 1
	for to < len(spans) && spans[to].Start < at+len(phrase) {
		to++
	}
	added := 0
	if bos && ids[0] != m.BOS {
		added = 1
	}
	ids, err := m.Started(ids, bos)
	return Part{ids, from + added, to + added}, err
}

// Content is a text less any BOS, whose activations are many times the others'.
func (m *Model) Content(tokens []int) Part {
	if len(tokens) > 1 && tokens[0] == m.BOS {
		return Part{tokens, 1, len(tokens)}
	}
	return Part{tokens, 0, len(tokens)}
}

// Between is the positions from up to to. Negative ones count from the end, and so does a to of 0 after one.
func Between(tokens []int, from, to int) Part {
	if to < 0 || to == 0 && from < 0 {
		to += len(tokens)
	}
	if from < 0 {
		from += len(tokens)
	}
	return Part{tokens, from, to}
}
