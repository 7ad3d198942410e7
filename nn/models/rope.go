package models

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"loupe/nn/graph"
	"loupe/nn/tensor"
)

// Rope is a rotary position embedding, as config.json writes it.
type Rope struct {
	Kind  string  `json:"rope_type"`
	Older string  `json:"type"`
	Theta float64 `json:"rope_theta"`
	// Rotated is the share of each head's features that turn.
	Rotated *float64 `json:"partial_rotary_factor"`
	// Factor is how many times the Original context has been stretched.
	Factor   float64 `json:"factor"`
	Original float64 `json:"original_max_position_embeddings"`
	// Gain multiplies the turned features.
	Gain float64 `json:"attention_factor"`

	Low  float64 `json:"low_freq_factor"` // llama3
	High float64 `json:"high_freq_factor"`

	Fast      float64 `json:"beta_fast"` // yarn
	Slow      float64 `json:"beta_slow"`
	Truncate  *bool   `json:"truncate"`
	MScale    float64 `json:"mscale"`
	MScaleAll float64 `json:"mscale_all_dim"`

	Short []float64 `json:"short_factor"` // longrope
	Long  []float64 `json:"long_factor"`
}

// Rope reads it, in the older or the newer way of writing it. All of a head's features turn.
func (b *Builder) Rope() *Rope {
	r := b.PartialRope(b.Number("rope_theta", 1e4), 1)
	r.Rotated = new(1.0)
	return r
}

// PartialRope is Rope for a family in which a share of them may. The arguments are for a file that lacks them.
func (b *Builder) PartialRope(theta, share float64) *Rope {
	written := Setting[map[string]any](b.Config, nil, "rope_scaling")
	if newer := Setting[map[string]any](b.Config, nil, "rope_parameters"); len(written) == 0 {
		written = newer
	}
	return b.parseRope(written, theta, share)
}

func (b *Builder) parseRope(written map[string]any, theta, share float64) *Rope {
	r := new(Rope)
	decoder := json.NewDecoder(bytes.NewReader(tensor.Must(json.Marshal(written))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(r); err != nil {
		tensor.Failf("a rope parameter is not understood: %.100s", err.Error())
	}
	r.Kind, r.Theta, r.Rotated = cmp.Or(r.Kind, r.Older, "default"), cmp.Or(r.Theta, theta), cmp.Or(r.Rotated, &share)
	r.Original = b.Number("original_max_position_embeddings", cmp.Or(r.Original, float64(b.Context)))
	return r
}

func (b *Builder) rotate(r *Rope, x Node) Node {
	if !(r.Theta > 0 && *r.Rotated >= 0 && *r.Rotated <= 1 && r.Original > 0) {
		tensor.Failf("a rope parameter is missing or out of range")
	}
	width := min(int(*r.Rotated*float64(x.Shape.C)), x.Shape.C&^1) // an odd one turns a feature more
	pairs, stretch := (width+1)/2, cmp.Or(r.Factor, float64(b.Context)/r.Original)
	scaled := func(by func(pair int, frequency float64) float64) []float32 {
		frequencies := make([]float32, pairs)
		for i := range frequencies {
			f := math.Pow(r.Theta, -float64(2*i)/float64(width))
			frequencies[i] = float32(f * by(i, f))
		}
		return frequencies
	}
	var s graph.Settings
	sound := true
	switch r.Kind {
	case "default", "dynamic": // which changes nothing within the context
		s.Frequencies = scaled(func(int, float64) float64 { return 1 })
	case "linear":
		sound, s.Frequencies = r.Factor > 0, scaled(func(int, float64) float64 { return 1 / r.Factor })
	case "llama3":
		sound = r.Factor > 0 && r.Low > 0 && r.High > r.Low
		s.Frequencies = scaled(func(_ int, f float64) float64 {
			kept := ramp(r.Original*f/(2*math.Pi), r.Low, r.High)
			return kept + (1-kept)/r.Factor
		})
	case "yarn":
		low, high := r.yarnRange(width)
		sound, s.Factor = stretch > 0 && high > low, float32(cmp.Or(r.Gain, r.yarnGain(stretch)))
		s.Frequencies = scaled(func(i int, _ float64) float64 { return 1 - ramp(float64(i), low, high)*(1-1/stretch) })
	case "longrope":
		if sound = pairs > 0 && len(r.Short) == pairs && len(r.Long) == pairs && min(slices.Min(r.Short), slices.Min(r.Long)) > 0; sound {
			s.Frequencies = scaled(func(i int, _ float64) float64 { return 1 / r.Short[i] })
			s.Long = scaled(func(i int, _ float64) float64 { return 1 / r.Long[i] })
			s.Factor = float32(cmp.Or(r.Gain, math.Sqrt(1+math.Log(max(1, stretch))/math.Log(r.Original))))
			s.LongFrom, b.LongFrom = int(r.Original), int(r.Original)
		}
	default:
		tensor.Failf("the rope scaling %.40q is not supported, only linear, dynamic, llama3, yarn and longrope", r.Kind)
	}
	if !sound {
		tensor.Failf("a rope parameter is missing or out of range")
	}
	return b.Graph.Token(graph.Rotate, x.Shape, s, x, b.positions)
}

// ramp rises from 0 at low to 1 at high.
func ramp(x, low, high float64) float64 { return min(1, max(0, (x-low)/(high-low))) }

// yarnRange is the pairs over which YaRN passes from the original frequencies to the stretched ones.
func (r *Rope) yarnRange(width int) (low, high float64) {
	pairWith := func(turns float64) float64 {
		return float64(width) * math.Log(r.Original/(2*math.Pi*turns)) / (2 * math.Log(r.Theta))
	}
	low, high = pairWith(cmp.Or(r.Fast, 32)), pairWith(cmp.Or(r.Slow, 1))
	if r.Truncate == nil || *r.Truncate {
		low, high = math.Floor(low), math.Ceil(high)
	}
	low, high = max(low, 0), min(high, float64(width-1))
	if low == high {
		high += 0.001
	}
	return low, high
}

func (r *Rope) yarnGain(stretch float64) float64 {
	gain := func(weight float64) float64 { return 1 + 0.1*weight*math.Log(max(1, stretch)) }
	if r.MScale != 0 && r.MScaleAll != 0 {
		return gain(r.MScale) / gain(r.MScaleAll)
	}
	return gain(1)
}
