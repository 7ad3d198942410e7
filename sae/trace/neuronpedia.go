package trace

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// These follow the graph files that circuit-tracer 0.5 writes for Neuronpedia and for its own viewer.

type exportedNode struct {
	ID          string   `json:"node_id"`
	ViewID      string   `json:"jsNodeId"`
	Feature     int      `json:"feature"`
	Layer       string   `json:"layer"`
	Position    int      `json:"ctx_idx"`
	Type        string   `json:"feature_type"`
	Probability float32  `json:"token_prob"`
	Target      bool     `json:"is_target_logit"`
	Label       string   `json:"clerp"`
	Influence   *float64 `json:"influence"`
	Activation  *float32 `json:"activation"`
	Run         int      `json:"run_idx"`
	FromEnd     int      `json:"reverse_ctx_idx"`
}

type exportedLink struct {
	Source string  `json:"source"`
	Target string  `json:"target"`
	Weight float32 `json:"weight"`
}

// ExportOptions names a graph to Neuronpedia.
type ExportOptions struct {
	// Slug names the graph, and Model is Neuronpedia's name for the model.
	Slug, Model string
	Token       func(id int) string
	// NodeShare is what it was pruned to.
	NodeShare float64
}

// Export gives a pruned graph as Neuronpedia's JSON.
func (g *Graph) Export(p Pruned, o ExportOptions) ([]byte, error) {
	// A node's influence there is the share of all influence that it and the stronger nodes hold.
	shares, total := make([]float64, len(g.Nodes)), 0.0
	for _, i := range g.Ranked(Embedding, Feature, Error) {
		total += g.Nodes[i].Influence
		shares[i] = total
	}
	ids := map[int]string{}
	nodes, links, tokens := []exportedNode{}, []exportedLink{}, []string{}
	for _, i := range p.Nodes {
		n := g.exported(i, o.Token)
		if g.Nodes[i].Kind != Logit {
			n.Influence = new(shares[i] / total)
		}
		nodes, ids[i] = append(nodes, n), n.ID
	}
	for _, e := range p.Edges {
		links = append(links, exportedLink{ids[e.From], ids[e.To], e.Weight})
	}
	for _, id := range g.Tokens {
		tokens = append(tokens, o.Token(id))
	}
	return json.Marshal(map[string]any{
		"metadata": map[string]any{"slug": o.Slug, "scan": o.Model, "transcoder_list": []string{}, "prompt_tokens": tokens,
			"prompt": strings.Join(tokens, ""), "node_threshold": o.NodeShare, "schema_version": 1},
		"qParams": map[string]any{"pinnedIds": []string{}, "supernodes": [][]string{}, "linkType": "both", "clickedId": "", "sg_pos": ""},
		"nodes":   nodes, "links": links,
	})
}

func (g *Graph) exported(node int, token func(int) string) exportedNode {
	n := g.Nodes[node]
	out := exportedNode{Layer: strconv.Itoa(n.Layer), Position: n.Position}
	switch n.Kind {
	case Embedding:
		out.Type, out.Layer, out.Feature = "embedding", "E", n.Position
		out.ID, out.ViewID = fmt.Sprintf("E_%d_%d", n.Index, n.Position), fmt.Sprintf("E_%d-%d", n.Index, n.Position)
	case Feature:
		sum := n.Layer + n.Index
		out.Type, out.Feature, out.Activation = "cross layer transcoder", sum*(sum+1)/2+n.Index, &n.Value // Cantor's pairing
		out.ID, out.ViewID = fmt.Sprintf("%d_%d_%d", n.Layer, n.Index, n.Position), fmt.Sprintf("%d_%d-0", n.Layer, n.Index)
		out.Label = g.Layers[n.Layer].Labels[n.Index]
		if _, suggested := g.Layers[n.Layer].Sources[n.Index]; suggested {
			out.Label += " (model-labelled)"
		}
	case Error:
		// circuit-tracer's id for it, 0_layer_position, is also that of a feature of layer 0.
		out.Type, out.Feature = "mlp reconstruction error", -1
		out.ID, out.ViewID = fmt.Sprintf("%d_-1_%d", n.Layer, n.Position), fmt.Sprintf("%d_-1-%d", n.Layer, n.Position)
	case Logit:
		out.Type, out.Layer, out.Feature = "logit", strconv.Itoa(n.Layer+1), n.Index
		out.ID, out.ViewID = fmt.Sprintf("%d_%d_%d", n.Layer+1, n.Index, n.Position), fmt.Sprintf("L_%d-%d", n.Index, n.Position)
		out.Probability, out.Target = n.Value, g.Nodes[node-1].Kind != Logit
		out.Label = fmt.Sprintf(`Output "%s" (p=%.3f)`, token(n.Index), n.Value)
	}
	return out
}
