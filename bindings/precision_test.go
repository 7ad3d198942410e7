package bindings

import "testing"

func TestPoliciesAndAutoencodersTakeAPrecision(t *testing.T) {
	run(t, nearly+`
		local half, mazes = { precision = "bfloat16" }, envs.mazes{ n = 8 }
		local exact, rounded = nn.load("cheese"), nn.load("cheese", half)
		near(rounded:run(mazes).logits, exact:run(mazes).logits, 0.02)
		local own = nn.define(function(image)
			local x = image:conv("conv", 4):flatten("flat")
			return x:linear("actor", 15), x:linear("critic", 1)
		end, half)
		for _, policy in ipairs{ rounded, rounded:clone(), own, nn.impala(half), agents.network{ environment = "coin", precision = "bfloat16" } } do
			assert(policy.precision == "bfloat16")
		end
		rounded:save(report.path("saved"))
		assert(exact.precision == "float32" and nn.load(report.path("saved")):run(mazes).logits == exact:run(mazes).logits)
		assert(sae.train{ model = "cheese", features = 32, tokens = 2048, precision = "bfloat16" }.features == 32)`)
}
