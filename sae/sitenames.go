package sae

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Gemma 2 normalises these outputs before it adds them to the stream, so only there are they sites of their own.
var (
	attentionOutput = []string{"attn.hook_out", "hook_attn_out"}
	mlpOutput       = []string{"mlp.hook_out", "hook_mlp_out"}
)

// blockParts gives, for other tools' names of a part of a block, the sites that may hold it. The first that a model has is right.
var blockParts = []struct {
	// transformers names modules, whose outputs are meant; sparsify and SAELens use those names too. bridge names TransformerBridge's hooks.
	transformers, bridge string
	sites                []string
}{
	{"input input_layernorm.input ln_1.input", "hook_in ln1.hook_in", []string{"hook_resid_pre"}},
	{"self_attn.q_proj", "attn.q.hook_out", []string{"attn.hook_q"}},
	{"self_attn.k_proj", "attn.k.hook_out", []string{"attn.hook_k"}},
	{"self_attn.v_proj", "attn.v.hook_out", []string{"attn.hook_v"}},
	{"self_attn.o_proj.input attn.c_proj.input attention.dense.input", "attn.o.hook_in", []string{"attn.hook_z"}},
	{"self_attn attn attention self_attn.o_proj attn.c_proj attention.dense", "attn.hook_out attn.o.hook_out ln1_post.hook_in", attentionOutput},
	{"", "ln1_post.hook_out", []string{"hook_attn_out"}},
	{"pre_feedforward_layernorm.input ln_2.input", "ln2.hook_in", []string{"hook_resid_mid", "hook_resid_pre"}},
	{"mlp.gate_proj mlp.c_fc mlp.dense_h_to_4h", "mlp.gate.hook_out", []string{"mlp.hook_pre"}},
	{"mlp.up_proj", "mlp.in.hook_out", []string{"mlp.hook_pre_linear", "mlp.hook_pre"}},
	{"mlp.act mlp.down_proj.input mlp.c_proj.input mlp.dense_4h_to_h.input", "mlp.out.hook_in", []string{"mlp.hook_post"}},
	{"mlp mlp.down_proj mlp.c_proj mlp.dense_4h_to_h", "mlp.hook_out mlp.out.hook_out ln2_post.hook_in", mlpOutput},
	{"post_feedforward_layernorm", "ln2_post.hook_out", []string{"hook_mlp_out"}},
	{"output", "hook_out", []string{"hook_resid_post"}},
}

var (
	blockModule     = regexp.MustCompile(`(?:^|\.)(?:layers|h)[._](\d+)(?:\.([\w.]+))?$`)
	bridgeHook      = regexp.MustCompile(`^blocks\.(\d+)\.([\w.]+)$`)
	embeddingModule = regexp.MustCompile(`(?:^|\.)(?:embed_in|embed_tokens|wte)(?:\.output)?$`)
	positionModule  = regexp.MustCompile(`(?:^|\.)wpe(?:\.output)?$|^pos_embed\.hook_out$`)
)

// sitesNamed lists the sites that another tool's name may stand for, or none.
func sitesNamed(name string) (sites []string) {
	if embeddingModule.MatchString(name) || name == "embed.hook_out" {
		return []string{"hook_embed"}
	} else if positionModule.MatchString(name) {
		return []string{"hook_pos_embed"}
	}
	module, hook := blockModule.FindStringSubmatch(name), bridgeHook.FindStringSubmatch(name)
	for _, part := range blockParts {
		for _, site := range part.sites {
			if module != nil && slices.Contains(strings.Fields(part.transformers), cmp.Or(strings.TrimSuffix(module[2], ".output"), "output")) {
				sites = append(sites, "blocks."+module[1]+"."+site)
			} else if hook != nil && slices.Contains(strings.Fields(part.bridge), hook[2]) {
				sites = append(sites, "blocks."+hook[1]+"."+site)
			}
		}
	}
	return sites
}

// siteIn is the site that a name stands for in a model that has some sites. A name that no other tool uses stands for itself.
func siteIn(name string, has func(site string) bool) string {
	// Only in Gemma 2 does this norm follow attention. Elsewhere it leads to the MLP, and no site holds its output.
	if m := blockModule.FindStringSubmatch(name); m != nil && strings.TrimSuffix(m[2], ".output") == "post_attention_layernorm" && has("blocks."+m[1]+".attn.hook_out") {
		return "blocks." + m[1] + ".hook_attn_out"
	}
	sites := sitesNamed(name)
	if i := slices.IndexFunc(sites, has); i >= 0 {
		return sites[i]
	}
	return name
}

// usualSite is the site that a name stands for in most models, for an autoencoder that has none yet.
func usualSite(name string) string {
	return siteIn(name, func(site string) bool { return !strings.HasSuffix(site, ".hook_out") })
}

// mayBeOneSite reports whether two names stand for the same site in some model.
func mayBeOneSite(a, b string) bool {
	for _, x := range append(sitesNamed(a), a) {
		if slices.ContainsFunc(append(sitesNamed(b), b), func(y string) bool { return canonical(x) == canonical(y) }) {
			return true
		}
	}
	return false
}
