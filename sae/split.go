package sae

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"loupe/data"
	"loupe/envs"
	"loupe/internal/pick"
	"loupe/internal/split"
)

type part int

const (
	everything part = iota
	training
	heldOut
	neither
)

// heldOutOf examples, one is held out.
const heldOutOf = 10

// Split gives nine examples in ten for training, and the rest for judging. Copies, and the documents of a group, stay on one side.
func (d Data) Split() (train, judge Data) {
	train, judge = d, d
	train.part, judge.part = training, heldOut
	return train, judge
}

func (d Data) read(piece int) ([]Example, error) {
	all, err := d.piece(piece)
	if d.part == everything || err != nil {
		return all, err
	}
	var kept []Example
	for i, e := range all {
		side, err := d.side(exampleID{piece, i}, e)
		if err != nil {
			return nil, err
		}
		if side == d.part {
			kept = append(kept, e)
		}
	}
	return kept, nil
}

// Content is what a model sees of an example, as bytes. It is equal for copies.
func (e Example) Content() (content []byte) {
	if e.State != nil {
		return envs.Content(e.State)
	}
	for _, id := range e.Tokens {
		content = binary.AppendUvarint(content, uint64(id)+1)
	}
	return append(content, 0)
}

// Copies makes a group of the examples that a model cannot tell apart.
func Copies(examples []Example) data.Groups {
	sums := make([]uint64, len(examples))
	for i, e := range examples {
		sums[i] = sumOf(e.Content())
	}
	return split.By(sums)
}

func sumOf(content []byte) uint64 {
	sum := sha256.Sum256(content)
	return binary.LittleEndian.Uint64(sum[:])
}

func sideAt(n uint64) part {
	if n%heldOutOf == heldOutOf-1 {
		return heldOut
	}
	return training
}

// byPlace suits examples that are drawn independently.
func byPlace(id exampleID, _ Example) (part, error) { return sideAt(uint64(id.piece + id.index)), nil }

// byContent needs no pass over the data. An example whose group is on the other side than its copies is on neither.
func byContent(_ exampleID, e Example) (part, error) {
	side := sideAt(sumOf(e.Content()))
	if e.group != "" && sideAt(sumOf([]byte(e.group))) != side {
		return neither, nil
	}
	return side, nil
}

// indexed gives d sides that come from one pass over it, made when they are first needed.
func (d Data) indexed() Data {
	sides := sync.OnceValues(d.index)
	d.side = func(id exampleID, _ Example) (part, error) {
		all, err := sides()
		return all[id], err
	}
	return d
}

// index holds out by place, less the examples that have a copy or a group in training.
// Where that would lose over half of them, it holds out every tenth group.
func (d Data) index() (map[exampleID]part, error) {
	type key struct {
		group string
		alone exampleID
	}
	var ids []exampleID
	var contents []uint64
	var keys []key
	var rows [neither][]int
	for piece := range d.pieces {
		examples, err := d.piece(piece)
		if err != nil {
			return nil, err
		}
		for i, e := range examples {
			id, k := exampleID{piece, i}, key{group: e.group}
			if e.group == "" {
				k.alone = id
			}
			side, _ := byPlace(id, e)
			rows[side], rows[everything] = append(rows[side], len(ids)), append(rows[everything], len(ids))
			ids, contents, keys = append(ids, id), append(contents, sumOf(e.Content())), append(keys, k)
		}
	}
	groups := split.By(keys).Join(split.By(contents))
	train, held := rows[training], groups.Apart(rows[heldOut], rows[training])
	if 2*len(held) < len(rows[heldOut]) {
		train, held = groups.Every(rows[everything], heldOutOf)
	}
	sides := map[exampleID]part{}
	for side, rows := range map[part][]int{training: train, heldOut: held} {
		for _, id := range pick.At(ids, rows) {
			sides[id] = side
		}
	}
	return sides, nil
}
