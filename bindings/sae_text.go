package bindings

import (
	"cmp"

	"loupe/nn/language"
	"loupe/sae"
)

// describe gives what an autoencoder records of its model.
func (s subject) describe() (name string, bos *bool) {
	if lm := textModel(s.model); lm != nil {
		return lm.Name, new(lm.AddBOS)
	}
	return s.name, nil
}

// textData converts exampleOptions for a language model. A nil bos is the model's custom.
func (c *call) textData(model any, bos *bool) sae.Data {
	lm := model.(*language.Model)
	var corpus *language.Corpus
	switch given := get[any](c, "data").(type) {
	case []string:
		corpus = language.CorpusOf(given)
	case string:
		path, err := c.resolve(given, reading)
		c.check(err)
		corpus, err = openCorpus(c.context(), path) // the collector closes it
		c.check(err)
	default:
		c.fail("a language model needs data: the path of a text file or a table, or a list of texts")
	}
	data, err := sae.Texts(lm, corpus, min(c.int("context"), lm.Transformer().Context), *cmp.Or(bos, &lm.AddBOS))
	c.check(err)
	return data
}

// sampleText is a little data for a language model, and nil for a policy.
func (c *call) sampleText(model any, bos *bool) *sae.Data {
	lm := textModel(model)
	if lm == nil {
		return nil
	}
	data, err := sae.Texts(lm, language.CorpusOf(sampleSentences), 0, *cmp.Or(bos, &lm.AddBOS))
	c.check(err)
	return &data
}

var sampleSentences = []string{
	"The town grew up around a bridge over the river, and by 1850 it had two mills, a market and about four thousand people.",
	"She said that she would call back on Monday, but nobody heard from her until the end of the week.",
	"Water expands as it freezes, which is why pipes burst in winter and why ice floats on a lake.",
	"The company reported a loss of $12 million for the third quarter, and its shares fell by 8 percent.",
	"After losing the first two games, the team won the series in front of a full stadium.",
	"I ordered the soup and a salad. The food was good, although we had to wait a long time for a table.",
	"The court ruled that the law did not apply to contracts signed before it came into force.",
	"To install the program, download the file, open a terminal and follow the instructions on the screen.",
}

func (c *call) textExample(s *autoencoder, text string) sae.Example {
	lm := textModel(s.model)
	if lm == nil {
		c.fail("a policy's input is a level, and not a text")
	}
	ids, err := lm.Encode([]string{text}, *cmp.Or(s.BOS, &lm.AddBOS) || text == "")
	c.check(err)
	return sae.Example{Tokens: ids[0]}
}

// spelling gives a language model's tokens' texts. It is nil for a policy.
func spelling(model any) func(id int) string {
	if lm := textModel(model); lm != nil {
		return lm.Tokenizer.Piece
	}
	return nil
}
