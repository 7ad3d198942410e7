package agents

import "loupe/nn"

// ScaleHead multiplies an IMPALA's logits, and leaves other policies as they are. Scale
// them down before teaching a new objective: a confident policy that is suddenly wrong lowers
// its loss fastest by silencing its last map, and most of those channels never recover.
func ScaleHead(policy *nn.Model, by float32) { scaleLayer(policy, "fc_policy", by) }
