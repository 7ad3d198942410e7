package language

import (
	"slices"
	"testing"

	"loupe/nn"
	"loupe/nn/tensor"
)

// A sweep shares layers and positions between its variants, which must not show.
func TestASweepEqualsSeparateRuns(t *testing.T) {
	eachFamily(t, func(t *testing.T, m *Model) {
		edit := func(site string, where nn.Where) nn.Hook {
			return nn.Hook{Site: "blocks." + site, Edit: nn.Scale(tensor.Scalar(-2), where)}
		}
		late := [][]nn.Hook{
			{edit("0.attn.hook_z", nn.Where{"head": {1}, "position": {-1}})},
			{edit("1.attn.hook_k", nn.Where{"position": {-1}})},
			{edit("0.attn.hook_pattern", nn.Where{"query": {-1}})},
			{edit("1.hook_mlp_out", nn.Where{"position": {-1}}), edit("0.hook_resid_pre", nn.Where{"position": {-1}})},
			nil,
		}
		early := [][]nn.Hook{
			{edit("0.hook_resid_post", nn.Where{"position": {-2}})},
			{edit("1.attn.hook_v", nn.Where{"position": {0}})},
			{edit("0.hook_mlp_out", nn.Where{"position": {4}})},
			{edit("0.attn.hook_pattern", nn.Where{"key": {-1}})},
			{edit("1.attn.hook_z", nn.Where{"head": {2}})},
			{{Site: "blocks.0.hook_attn_out", Func: func(_ string, x *nn.Tensor) (*nn.Tensor, error) { return x.Mul(tensor.Scalar(3)) }}},
		}
		groups := [][][]nn.Hook{late, slices.Concat(late, early)}
		for _, hooks := range early {
			groups = append(groups, [][]nn.Hook{late[0], hooks})
		}
		in := nn.Tokens(tensor.Must(m.Encode([]string{"a longer text", "x", "short"}, true)))
		for i, o := range []nn.RunOptions{
			{At: []int{-1}},
			{At: []int{-2}},
			{At: []int{5, 0, -1}},
			{At: []int{-1}, Cache: []string{"*resid_post", "*pattern"}},
			{At: []int{-1}, Hooks: []nn.Hook{edit("0.attn.hook_v", nn.Where{"position": {1}}), edit("1.hook_resid_pre", nn.Where{"position": {-1}})}},
			{Cache: []string{"*hook_z"}},
		} {
			for g, variants := range groups {
				for v, got := range tensor.Must(m.Sweep(t.Context(), in, o, variants, nil)) {
					alone := o
					alone.Hooks = slices.Concat(o.Hooks, variants[v])
					want := tensor.Must(m.Run(t.Context(), in, alone))
					got.Cache["logits"], want.Cache["logits"] = got.Logits, want.Logits
					for site, x := range want.Cache {
						if y := got.Cache[site]; y.Describe() != x.Describe() || !near(y.Floats(), x.Floats(), 1e-4) {
							t.Errorf("options %d, group %d, variant %d: %s differs", i, g, v, site)
						}
					}
				}
			}
		}
	})
}
