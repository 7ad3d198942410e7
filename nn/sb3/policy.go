package sb3

import (
	"maps"
	"math"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// family is the policies of one Python module.
type family struct {
	activation string // by default
	forward    func(*policy) outputs
	unused     []string // prefixes of the weights that only training reads
}

type outputs = map[string]*nn.Tensor

var families = map[string]family{
	"stable_baselines3.common.policies":     {"Tanh", (*policy).actorCritic, nil},
	"sb3_contrib.common.recurrent.policies": {"Tanh", (*policy).actorCritic, nil},
	"stable_baselines3.dqn.policies":        {"ReLU", (*policy).dqn, []string{"q_net_target."}},
	"stable_baselines3.sac.policies":        {"ReLU", (*policy).sac, []string{"critic.", "critic_target."}},
	"sb3_contrib.tqc.policies":              {"ReLU", (*policy).sac, []string{"critic.", "critic_target."}},
	"stable_baselines3.td3.policies":        {"ReLU", (*policy).td3, []string{"critic.", "critic_target.", "actor_target."}},
}

const exportIt = "which only its own code could run: export the policy with torch.onnx.export, and load that"

// policy is an agent's network being rebuilt.
type policy struct {
	*nn.Design
	weights  map[string]checkpoint.Tensor
	settings checkpoint.Object // policy_kwargs
	activate func(*nn.Tensor) *nn.Tensor
	// observed has the preprocessed value of each of parts.
	parts    []part
	observed []*nn.Tensor
	actions  space
	agent    nn.Agent
}

func (s *saved) model(all map[string]statistics) *nn.Model {
	class := s.get("policy_class").Class()
	f, known := families[class[:max(0, strings.LastIndex(class, "."))]]
	if !known {
		tensor.Failf("its policy is not one of PPO, A2C, DQN, SAC, TD3, TQC or recurrent PPO, but has the class %.100q, %s", class, exportIt)
	}
	p := &policy{Design: nn.NewNetwork(), weights: s.weights, settings: s.get("policy_kwargs"), parts: partsOf(s.get("observation_space")), actions: spaceOf(s.get("action_space"))}
	p.agent, p.activate = p.actions.agent(), activationOf(p.settings.Get("activation_fn"), f.activation)
	if extractor := p.settings.Get("features_extractor_class"); !extractor.IsNone() && !strings.HasPrefix(extractor.Class(), "stable_baselines3.common.torch_layers.") {
		tensor.Failf("it has a features extractor of its own, %s", exportIt)
	}
	p.drop(f.unused...)
	for _, part := range p.parts {
		p.observed = append(p.observed, p.observe(part, all))
	}
	m := tensor.Must(p.Trained(f.forward(p), p.weights))
	return tensor.Must(m, m.SetAgent(p.agent))
}

func (p *policy) drop(prefixes ...string) {
	maps.DeleteFunc(p.weights, func(name string, _ checkpoint.Tensor) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
}

func (p *policy) actorCritic() outputs {
	var actor, critic *nn.Tensor
	if p.settings.Get("share_features_extractor").Flag(true) {
		p.drop("pi_features_extractor.", "vf_features_extractor.")
		actor = p.features("features_extractor")
		critic = actor
	} else {
		p.drop("features_extractor.")
		actor, critic = p.features("pi_features_extractor"), p.features("vf_features_extractor")
	}
	if p.has("lstm_actor.weight_ih_l0") {
		actor = p.lstm("lstm_actor", actor)
		switch {
		case p.has("lstm_critic.weight_ih_l0"):
			critic = p.lstm("lstm_critic", critic)
		case p.has("critic.weight"):
			critic = p.linear("critic", critic)
		default:
			critic = actor
		}
	}
	if p.has("mlp_extractor.shared_net.0.weight") { // before version 1.8
		actor = p.mlp("mlp_extractor.shared_net", actor, true)
		critic = actor
	}
	latent := p.mlp("mlp_extractor.policy_net", actor, true)
	out := p.distribution(latent, p.linear("action_net", latent))
	out["value"] = p.linear("value_net", p.mlp("mlp_extractor.value_net", critic, true))
	return out
}

// distribution gives the outputs that an actor-critic's head stands for.
func (p *policy) distribution(latent, head *nn.Tensor) outputs {
	switch {
	case p.actions.kind == "MultiBinary": // each logit is that of 1 against 0
		pairs := tensor.Mul.Of(head, tensor.Range("choice", 2))
		return outputs{"logits": ops.Merge(pairs, "feature", "feature", "choice")}
	case p.actions.kind != "Box":
		return outputs{"logits": head}
	case len(p.weights["log_std"].Shape) == 2:
		p.agent.Squashed = p.settings.Get("squash_output").Flag(false)
		return outputs{"mean": head, "log_std": p.stateDependent("log_std", latent, head)}
	}
	return outputs{"mean": head, "log_std": tensor.Do(tensor.Broadcast{}, p.Weight("log_std", tensor.ShapeOf(head), nil), head)}
}

// stateDependent gives the log deviation of gSDE's noise.
func (p *policy) stateDependent(name string, latent, mean *nn.Tensor) *nn.Tensor {
	const epsilon = 1e-6
	sizes := []int{p.size(name, 0), p.size(name, 1)}
	weight := p.Weight(name, tensor.Shape{Axes: []string{"feature", "action"}, Sizes: sizes}, new(float32(-2)))
	deviation := tensor.Exp.Of(weight)
	if p.settings.Get("use_expln").Flag(false) {
		above := tensor.Add.Of(ops.Log1p.Of(tensor.Add.Of(tensor.ReLU.Of(weight), tensor.Scalar(epsilon))), tensor.Scalar(1))
		deviation = tensor.Where.Of(tensor.Greater.Of(weight, tensor.Scalar(0)), above, deviation)
	}
	variance := ops.Label(ops.Dot(tensor.Mul.Of(latent, latent), tensor.Mul.Of(deviation, deviation), "feature"), "feature")
	return tensor.Do(tensor.Broadcast{}, tensor.Mul.Of(tensor.Log.Of(tensor.Add.Of(variance, tensor.Scalar(epsilon))), tensor.Scalar(0.5)), mean)
}

func (p *policy) dqn() outputs {
	return outputs{"q": p.mlp("q_net.q_net", p.features("q_net.features_extractor"), false)}
}

// The bounds of SAC's log deviations.
const leastLogStd, mostLogStd = -20, 2

func (p *policy) sac() outputs {
	p.agent.Squashed = true
	latent := p.mlp("actor.latent_pi", p.features("actor.features_extractor"), true)
	if !p.has("actor.log_std") {
		return outputs{"mean": p.linear("actor.mu", latent),
			"log_std": ops.Clamp(p.linear("actor.log_std", latent), tensor.Scalar(leastLogStd), tensor.Scalar(mostLogStd))}
	}
	var mean *nn.Tensor
	if p.has("actor.mu.weight") {
		mean = p.linear("actor.mu", latent)
	} else {
		bound := float32(math.Abs(p.settings.Get("clip_mean").Number(2)))
		mean = p.Site("actor.mu.1_out", ops.Clamp(p.linear("actor.mu.0", latent), tensor.Scalar(-bound), tensor.Scalar(bound)))
	}
	return outputs{"mean": mean, "log_std": p.stateDependent("actor.log_std", latent, mean)}
}

// td3 has no noise of its own, and is given SAC's least.
func (p *policy) td3() outputs {
	p.agent.Squashed = true
	mean := p.mlp("actor.mu", p.features("actor.features_extractor"), false)
	return outputs{"mean": mean, "log_std": tensor.Do(tensor.Broadcast{}, tensor.Scalar(leastLogStd), mean)}
}
