package ops

import (
	"math"
	"slices"
	"strings"

	"loupe/nn/tensor"
)

// Einsum multiplies tensors as a formula such as "i j, j k -> i k" says. A term that lists a tensor's
// own axes may do so in any order. Any other term names them anew, in the order that they have.
func Einsum(formula string, in ...*Tensor) *Tensor {
	left, right, arrow := strings.Cut(formula, "->")
	terms, keep := strings.Split(left, ","), strings.Fields(right)
	if !arrow || len(terms) != len(in) {
		tensor.Failf(`%.200q needs a term for each of the %d tensors, then -> and the axes to keep, as in "i j, j k -> i k"`, formula, len(in))
	}
	factors, all := make([]*Tensor, len(in)), tensor.Shape{}
	for i, term := range terms {
		factors[i] = labelled(in[i], strings.Fields(term))
		all = all.Union(tensor.ShapeOf(factors[i]))
	}
	all.Only(keep...)
	for len(factors) > 2 {
		factors = contractCheapest(factors, keep)
	}
	if len(factors) == 2 {
		return tensor.Do(Contract{keep}, factors...)
	}
	return permute(tensor.Sum.Of(factors[0], all.Others(keep...)...), keep...)
}

// labelled gives t the names of a term. A name that comes twice takes the diagonal.
func labelled(t *Tensor, names []string) *Tensor {
	if len(names) != len(t.Axes()) {
		tensor.Failf("the term %q names %d axes, and its tensor has the shape %s; put spaces between names", strings.Join(names, " "), len(names), t.Describe())
	}
	if len(tensor.ShapeOf(t).Others(names...)) == 0 {
		return t
	}
	distinct := tensor.Shape{}
	for i, name := range names {
		if t.Size(name) > 0 && t.Axes()[slices.Index(names, name)] != name {
			tensor.Failf("the term %q moves %s but does not name every axis of %s: list them all, or rename them in their order", strings.Join(names, " "), name, t.Describe())
		}
		distinct = distinct.With(distinct.Spare(name), t.Shape()[i])
	}
	t = Label(t, distinct.Axes...)
	for i, name := range names {
		if twin := distinct.Axes[i]; twin != name {
			if t.Size(twin) != t.Size(name) {
				tensor.Failf("%s has the sizes %d and %d in one term", name, t.Size(name), t.Size(twin))
			}
			t = tensor.Do(tensor.Gather{Axis: twin}, t, tensor.Range(name, t.Size(name)))
		}
	}
	return t
}

// contractCheapest replaces the two factors that take the fewest multiplications by their product.
func contractCheapest(factors []*Tensor, keep []string) []*Tensor {
	first, second, least := 0, 1, math.Inf(1)
	for i, a := range factors {
		for j, b := range factors[:i] {
			cost := 1.0
			for _, size := range tensor.ShapeOf(a).Union(tensor.ShapeOf(b)).Sizes {
				cost *= float64(size)
			}
			if cost < least {
				first, second, least = j, i, cost
			}
		}
	}
	a, b := factors[first], factors[second]
	rest := slices.Concat(factors[:first], factors[first+1:second], factors[second+1:])
	needed := slices.DeleteFunc(slices.Clone(tensor.ShapeOf(a).Union(tensor.ShapeOf(b)).Axes), func(axis string) bool {
		return !slices.Contains(keep, axis) && !slices.ContainsFunc(rest, func(t *Tensor) bool { return t.Size(axis) > 0 })
	})
	return append(rest, tensor.Do(Contract{needed}, a, b))
}
