package bindings

import "loupe/nn"

// precisionOption has a doc that starts by saying what is rounded.
func precisionOption(of string) param {
	return param{"precision", oneOf(string(nn.Float32), string(nn.BFloat16)), string(nn.Float32), of + "; bfloat16 is faster on a CPU with AVX-512 BF16"}
}

var policyPrecision = precisionOption("of its products, in runs and in training")

func (c *call) precision() nn.Precision { return nn.Precision(c.text("precision")) }

// inPrecision is result for a new policy, to which it applies policyPrecision.
func (c *call) inPrecision(m *nn.Model, err error) *nn.Model {
	c.check(err)
	m.SetPrecision(c.precision())
	return m
}
