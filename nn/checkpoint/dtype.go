package checkpoint

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/x448/float16"

	"loupe/nn/tensor"
)

// dtype is a stored type: its size in bytes, and the value of one that starts b.
type dtype struct {
	size int
	at   func(b []byte) float32
}

var little = binary.LittleEndian

// dtypes has them by their names in safetensors files.
var dtypes = map[string]*dtype{
	"F64":     {8, func(b []byte) float32 { return float32(math.Float64frombits(little.Uint64(b))) }},
	"F32":     {4, func(b []byte) float32 { return math.Float32frombits(little.Uint32(b)) }},
	"F16":     {2, func(b []byte) float32 { return half(little.Uint16(b)) }},
	"BF16":    {2, func(b []byte) float32 { return math.Float32frombits(uint32(little.Uint16(b)) << 16) }},
	"F8_E5M2": {1, func(b []byte) float32 { return half(uint16(b[0]) << 8) }},
	"F8_E4M3": {1, e4m3},
	"I64":     {8, func(b []byte) float32 { return float32(int64(little.Uint64(b))) }},
	"I32":     {4, func(b []byte) float32 { return float32(int32(little.Uint32(b))) }},
	"I16":     {2, func(b []byte) float32 { return float32(int16(little.Uint16(b))) }},
	"I8":      {1, func(b []byte) float32 { return float32(int8(b[0])) }},
	"U64":     {8, func(b []byte) float32 { return float32(little.Uint64(b)) }},
	"U32":     {4, func(b []byte) float32 { return float32(little.Uint32(b)) }},
	"U16":     {2, func(b []byte) float32 { return float32(little.Uint16(b)) }},
	"U8":      {1, func(b []byte) float32 { return float32(b[0]) }},
	"BOOL":    {1, func(b []byte) float32 { return float32(b[0]) }},
}

// Large models come in these types, which are worth sparing a call for each value.
var f32, f16, bf16 = dtypes["F32"], dtypes["F16"], dtypes["BF16"]

// wideInteger reports whether the type has whole numbers that float32 lacks.
func (d *dtype) wideInteger() bool {
	return d == dtypes["I64"] || d == dtypes["U64"] || d == dtypes["I32"] || d == dtypes["U32"]
}

func half(bits uint16) float32 { return float16.Frombits(bits).Float32() }

var halves = sync.OnceValue(func() *[1 << 16]float32 {
	all := new([1 << 16]float32)
	for bits := range all {
		all[bits] = half(uint16(bits))
	}
	return all
})

// e4m3 has no infinity, and an exponent whose bias is 8 less than float16's.
func e4m3(b []byte) float32 {
	if b[0]&0x7f == 0x7f {
		return float32(math.NaN())
	}
	return 256 * half(uint16(b[0]&0x80)<<8|uint16(b[0]&0x7f)<<7)
}

// convert fills dst from the values of data that lie stride elements apart.
func (d *dtype) convert(dst []float32, data []byte, stride int) {
	switch {
	case stride == 1 && d == f32:
		copy(tensor.BytesOf(dst), data[:4*len(dst)])
	case stride == 1 && d == bf16:
		for i := range dst {
			dst[i] = math.Float32frombits(uint32(little.Uint16(data[2*i:2*i+2])) << 16)
		}
	case stride == 1 && d == f16:
		all := halves()
		for i := range dst {
			dst[i] = all[little.Uint16(data[2*i:2*i+2])]
		}
	default:
		for i := range dst {
			dst[i] = d.at(data[i*stride*d.size:])
		}
	}
}

// Floats converts little-endian values of a type that safetensors names, such as F16.
func Floats(name string, data []byte) []float32 {
	values := make([]float32, len(data)/dtypes[name].size)
	dtypes[name].convert(values, data, 1)
	return values
}
