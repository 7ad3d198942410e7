package language

import (
	"math"
	"math/rand/v2"
	"slices"

	"loupe/nn/tensor"
)

// choose may overwrite logits, whose greatest is top.
func (o GenerateOptions) choose(logits []float32, top float32, draw *rand.Rand) int {
	if o.Temperature == 0 {
		return slices.Index(logits, top)
	}
	for i, v := range logits {
		logits[i] = float32(float64(v-top) / o.Temperature)
	}
	tensor.Softmax(logits, logits)
	var ids []int
	mass := Sum(logits)
	if o.TopK > 0 {
		ids = best(logits, o.TopK)
		mass = massOf(logits, ids)
	}
	if o.TopP > 0 && o.TopP < 1 {
		if o.TopK == 0 {
			ids = likeliest(logits, o.TopP*mass)
		}
		kept, enough := 0, o.TopP*mass
		for mass = 0; kept < len(ids) && mass < enough; kept++ {
			mass += float64(logits[ids[kept]])
		}
		ids = ids[:kept]
	}
	left := draw.Float64() * mass
	for i := 0; i < len(ids) || ids == nil && i < len(logits); i++ {
		id := i
		if ids != nil {
			id = ids[i]
		}
		if left -= float64(logits[id]); left < 0 {
			return id
		}
	}
	return best(logits, 1)[0] // rounding left a crumb
}

// likeliest lists ids as best does, until they hold at least some mass. It sorts few beyond those.
func likeliest(probabilities []float32, mass float64) []int {
	const dropped = 20 // of a float's bits, which order as it does
	var masses [1 << (32 - dropped)]float64
	for _, p := range probabilities {
		masses[math.Float32bits(p)>>dropped] += float64(p)
	}
	least := uint32(len(masses) - 1)
	for ; least > 0 && masses[least] < mass*(1+1e-9); least-- {
		masses[least-1] += masses[least]
	}
	var keys []uint64
	for id, p := range probabilities {
		if bits := math.Float32bits(p); bits>>dropped >= least {
			keys = append(keys, uint64(^bits)<<32|uint64(id))
		}
	}
	slices.Sort(keys)
	ids := make([]int, len(keys))
	for i, key := range keys {
		ids[i] = int(uint32(key))
	}
	return ids
}

func massOf(probabilities []float32, ids []int) (mass float64) {
	for _, id := range ids {
		mass += float64(probabilities[id])
	}
	return mass
}
