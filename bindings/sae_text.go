package bindings

import "loupe/sae"

// No model reads text until package nn has transformers.

func (s subject) describe() (name string, bos *bool)       { return s.name, nil }
func (c *call) textData(any, *bool) sae.Data               { return sae.Data{} }
func (c *call) sampleText(any, *bool) *sae.Data            { return nil }
func (c *call) explainTokens(*sae.Survey) func(int) string { return nil }

func (c *call) textExample(*autoencoder, string) sae.Example {
	c.fail("a policy's input is a level, and not a text")
	return sae.Example{}
}
