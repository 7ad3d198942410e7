package onnx

import (
	"bytes"
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"loupe/nn/tensor"
)

// This file reads the messages of onnx.proto, whose field numbers appear below.

// Limits of a file's structure.
const (
	maxMessages = 2_000_000 // nodes, attributes, tensors and all else
	maxNesting  = 16        // graphs within graphs
	maxList     = 1 << 20   // numbers in an attribute
)

type modelProto struct {
	opset int // of the default domain
	graph *graphProto
}

type graphProto struct {
	nodes           []*nodeProto
	initializers    []*tensorProto
	inputs, outputs []valueInfo
}

type nodeProto struct {
	name, op        string // an op of another domain has that before it
	inputs, outputs []string
	attributes      map[string]*attribute
	scopes          string // the modules that torch's newer exporter was in
}

type attribute struct {
	ints   []int64 // a lone number is a list of one
	floats []float32
	texts  []string
	tensor *tensorProto
	graph  *graphProto
}

type tensorProto struct {
	name     string
	dims     []int64
	kind     elementType
	raw      []byte            // little-endian values
	varints  []byte            // or those of a type that is stored as such
	external map[string]string // or where they are
}

type valueInfo struct {
	name   string
	kind   elementType // 0 if it is not a tensor
	shaped bool
	dims   []dimension
}

// dimension has a size, or else perhaps a name.
type dimension struct {
	size int64
	name string
}

// field is one of a message. A number's data is its own encoding, so that it reads as a packed list of one.
type field struct {
	number protowire.Number
	data   []byte
}

func (f field) text() string { return string(f.data) }

func (f field) int() int64 {
	v, _ := protowire.ConsumeVarint(f.data)
	return int64(v)
}

func (f field) appendInts(to []int64) []int64 {
	for data := f.data; len(data) > 0; {
		v, n := protowire.ConsumeVarint(data)
		if n < 0 || len(to) >= maxList {
			corrupt()
		}
		to, data = append(to, int64(v)), data[n:]
	}
	return to
}

func corrupt() {
	tensor.Failf("it is not an ONNX model, or is truncated or corrupt; export or download it again")
}

// parser counts what it has read.
type parser struct{ messages, nesting int }

func (p *parser) each(message []byte, visit func(field)) {
	p.count()
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeTag(message)
		if n < 0 || kind == protowire.StartGroupType {
			corrupt()
		}
		message = message[n:]
		if n = protowire.ConsumeFieldValue(number, kind, message); n < 0 {
			corrupt()
		}
		data := message[:n:n]
		if kind == protowire.BytesType {
			data, _ = protowire.ConsumeBytes(data)
		}
		visit(field{number, data[:len(data):len(data)]})
		message = message[n:]
	}
}

func (p *parser) count() {
	p.messages++
	if p.messages > maxMessages {
		tensor.Failf("it has over %d nodes, names and attributes", maxMessages)
	}
}

func (p *parser) name(f field) string {
	p.count()
	return f.text()
}

func parse(data []byte) *modelProto {
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		tensor.Failf("this is a Git LFS pointer, not the model; fetch that with `git lfs pull`")
	}
	p, m := new(parser), new(modelProto)
	p.each(data, func(f field) {
		switch f.number {
		case 7:
			m.graph = p.graph(f.data)
		case 8:
			if domain, version := p.pair(f.data); domain == "" || domain == "ai.onnx" {
				m.opset = int(version.int())
			}
		}
	})
	if m.graph == nil {
		corrupt()
	}
	return m
}

// pair reads a message whose first field names its second.
func (p *parser) pair(message []byte) (key string, value field) {
	p.each(message, func(f field) {
		switch f.number {
		case 1:
			key = f.text()
		case 2:
			value = f
		}
	})
	return key, value
}

func (p *parser) graph(message []byte) *graphProto {
	p.nesting++
	defer func() { p.nesting-- }()
	if p.nesting > maxNesting {
		tensor.Failf("its graphs nest over %d deep", maxNesting)
	}
	g := new(graphProto)
	p.each(message, func(f field) {
		switch f.number {
		case 1:
			g.nodes = append(g.nodes, p.node(f.data))
		case 5:
			g.initializers = append(g.initializers, p.tensor(f.data))
		case 11:
			g.inputs = append(g.inputs, p.valueInfo(f.data))
		case 12:
			g.outputs = append(g.outputs, p.valueInfo(f.data))
		case 15:
			tensor.Failf("it has sparse weights, which are not supported")
		}
	})
	return g
}

func (p *parser) node(message []byte) *nodeProto {
	n, domain := &nodeProto{attributes: map[string]*attribute{}}, ""
	p.each(message, func(f field) {
		switch f.number {
		case 1:
			n.inputs = append(n.inputs, p.name(f))
		case 2:
			n.outputs = append(n.outputs, p.name(f))
		case 3:
			n.name = f.text()
		case 4:
			n.op = f.text()
		case 5:
			name, a := p.attribute(f.data)
			n.attributes[name] = a
		case 7:
			domain = f.text()
		case 9:
			if key, value := p.pair(f.data); key == "pkg.torch.onnx.name_scopes" {
				n.scopes = value.text()
			}
		}
	})
	if domain != "" && domain != "ai.onnx" {
		n.op = domain + "." + n.op
	}
	return n
}

func (p *parser) attribute(message []byte) (name string, a *attribute) {
	a = new(attribute)
	p.each(message, func(f field) {
		switch f.number {
		case 1:
			name = f.text()
		case 2, 7:
			for data := f.data; len(data) >= 4; data = data[4:] {
				a.floats = append(a.floats, math.Float32frombits(binary.LittleEndian.Uint32(data)))
			}
		case 3, 8:
			a.ints = f.appendInts(a.ints)
		case 4, 9:
			a.texts = append(a.texts, p.name(f))
		case 5:
			a.tensor = p.tensor(f.data)
		case 6:
			a.graph = p.graph(f.data)
		}
	})
	return name, a
}

func (p *parser) tensor(message []byte) *tensorProto {
	t, external := new(tensorProto), map[string]string{}
	join := func(to *[]byte, more []byte) {
		if *to == nil {
			*to = more
		} else {
			*to = append(*to, more...)
		}
	}
	p.each(message, func(f field) {
		switch f.number {
		case 1:
			t.dims = f.appendInts(t.dims)
		case 2:
			t.kind = elementType(f.int())
		case 4, 9, 10:
			join(&t.raw, f.data)
		case 5, 7:
			join(&t.varints, f.data)
		case 8:
			t.name = f.text()
		case 13:
			key, value := p.pair(f.data)
			external[key] = value.text()
		case 14:
			if f.int() == 1 {
				t.external = external
			}
		}
	})
	return t
}

// within visits the fields that lie at the end of a path of field numbers.
func (p *parser) within(message []byte, path []protowire.Number, visit func(field)) {
	p.each(message, func(f field) {
		if f.number == path[0] && len(path) == 1 {
			visit(f)
		} else if f.number == path[0] {
			p.within(f.data, path[1:], visit)
		}
	})
}

func (p *parser) valueInfo(message []byte) (v valueInfo) {
	p.within(message, []protowire.Number{1}, func(f field) { v.name = f.text() })
	p.within(message, []protowire.Number{2, 1, 1}, func(f field) { v.kind = elementType(f.int()) })
	p.within(message, []protowire.Number{2, 1, 2}, func(shape field) {
		v.shaped = true
		p.within(shape.data, []protowire.Number{1}, func(dim field) {
			d := dimension{size: -1}
			p.within(dim.data, []protowire.Number{1}, func(f field) { d.size = f.int() })
			p.within(dim.data, []protowire.Number{2}, func(f field) { d.name = f.text() })
			v.dims = append(v.dims, d)
		})
	})
	return v
}
