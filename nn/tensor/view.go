package tensor

import (
	"fmt"
	"slices"
)

// Permute reorders the axes.
func (t *Tensor) Permute(axes ...string) (*Tensor, error) {
	out := &Tensor{axes: slices.Clone(axes), shape: make([]int, len(axes)), strides: make([]int, len(axes)), data: t.data}
	for k, name := range axes {
		i, err := t.axis(name)
		if err != nil {
			return nil, err
		}
		if len(axes) != len(t.axes) || slices.Contains(axes[:k], name) {
			break
		}
		out.shape[k], out.strides[k] = t.shape[i], t.strides[i]
	}
	if len(axes) != len(t.axes) || slices.Contains(out.shape, 0) {
		return nil, fmt.Errorf("the order %q must name each axis of %s once", axes, t.Describe())
	}
	return out, nil
}

// Rename gives an axis another name.
func (t *Tensor) Rename(from, to string) (*Tensor, error) {
	i, err := t.axis(from)
	if err != nil {
		return nil, err
	}
	out := *t
	out.axes = slices.Clone(t.axes)
	out.axes[i] = to
	_, err = Check(out.axes, out.shape)
	return &out, err
}

// Slice keeps the indices from from up to, but not including, to.
func (t *Tensor) Slice(axis string, from, to int) (*Tensor, error) {
	i, err := t.axis(axis)
	if err != nil {
		return nil, err
	}
	if from < 0 || to <= from || to > t.shape[i] {
		return nil, fmt.Errorf("%s %d up to %d is not a range within 0 to %d", axis, from, to, t.shape[i])
	}
	out := *t
	out.shape, out.data = slices.Clone(t.shape), t.data[from*t.strides[i]:]
	out.shape[i] = to - from
	return &out, nil
}

// CheckIndex refuses an index outside an axis of the given size.
func CheckIndex(axis string, index, size int) error {
	if index < 0 || index >= size {
		return fmt.Errorf("%s %d is out of range: there are %d, numbered 0 to %d", axis, index, size, size-1)
	}
	return nil
}

// Select picks one index, and drops the axis.
func (t *Tensor) Select(axis string, index int) (*Tensor, error) {
	i, err := t.axis(axis)
	if err == nil {
		err = CheckIndex(axis, index, t.shape[i])
	}
	if err != nil {
		return nil, err
	}
	return t.at(i, index), nil
}

func (t *Tensor) at(i, index int) *Tensor {
	return &Tensor{without(t.axes, i), without(t.shape, i), without(t.strides, i), t.data[index*t.strides[i]:]}
}

func without[T any](s []T, i int) []T { return slices.Concat(s[:i], s[i+1:]) }

// Take copies the given indices of an axis, in that order.
func (t *Tensor) Take(axis string, indices []int) (*Tensor, error) {
	i, err := t.axis(axis)
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(t.shape)
	shape[i] = len(indices)
	if _, err := Check(t.axes, shape); err != nil {
		return nil, err
	}
	out := t.like(t.axes, shape)
	for k, index := range indices {
		if err := CheckIndex(axis, index, t.shape[i]); err != nil {
			return nil, err
		}
		out.at(i, k).fill(t.at(i, index))
	}
	return out, nil
}

// Stack joins tensors of one shape along a new first axis.
func Stack(axis string, parts []*Tensor) (*Tensor, error) {
	if len(parts) == 0 {
		return nil, fmt.Errorf("no tensors to stack along %q", axis)
	}
	first := parts[0]
	axes, shape := slices.Concat([]string{axis}, first.axes), slices.Concat([]int{len(parts)}, first.shape)
	if _, err := Check(axes, shape); err != nil {
		return nil, err
	}
	out := first.like(axes, shape)
	for k, part := range parts {
		if !slices.Equal(part.axes, first.axes) || !slices.Equal(part.shape, first.shape) {
			return nil, fmt.Errorf("cannot stack %s with %s", first.Describe(), part.Describe())
		}
		out.at(0, k).fill(part)
	}
	return out, nil
}
