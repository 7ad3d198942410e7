package kernel

// Set is an instruction set.
type Set int

// The instruction sets, slowest first on any one machine.
const (
	Go Set = iota
	NEON
	AVX2
	AVX512
)

// Sets lists every instruction set, whether or not this machine has it.
var Sets = []Set{Go, NEON, AVX2, AVX512}

func (s Set) String() string { return [...]string{"go", "neon", "avx2", "avx512"}[s] }

// Available reports whether this machine and build can run s.
func (s Set) Available() bool { return s == Go || supported(s) }

// Best is the fastest available instruction set.
func Best() Set {
	best := Go
	for _, s := range Sets {
		if s.Available() {
			best = s
		}
	}
	return best
}

// Tile is the largest block of a product that one kernel keeps in registers.
// There is a kernel for each number of rows up to Rows.
type Tile struct{ Rows, Cols int }

var tiles = [...][]Tile{
	Go:     {{4, 16}},
	NEON:   {{6, 16}},
	AVX2:   {{6, 16}},
	AVX512: {{6, 64}, {12, 32}, {16, 16}},
}

// Tiles lists the product tiles of s, widest first.
func (s Set) Tiles() []Tile { return tiles[s] }

// TileFor is the widest tile whose columns divide n, and the number of its
// first kernel: that of AddTerms, which those of 1, 2 and more rows follow.
func (s Set) TileFor(n int) (tile Tile, first int) {
	first = int(NumOps)
	for _, tile = range tiles[s] {
		if n%tile.Cols == 0 {
			break
		}
		first += 1 + tile.Rows
	}
	return tile, first
}

// The kernels that follow those of the tiles, in the order that gen writes them.
const (
	aboveKernel = iota
	dotsKernel
	clipKernel
	subtractKernel
	twoPanelKernel
	pairKernel // from here, only on x86
	pairProductKernel
	ownProductsKernel // from here, only with AVX-512
	foldedProductKernel
	roundKernel
	zipKernel
	bothProductKernel // one for each row of each tile, and then for each of Roundings and Narrows
)

func (s Set) special(kernel int, c *Call) {
	kernel += int(NumOps) + s.halfKernels()
	for _, tile := range tiles[s] {
		kernel += 1 + tile.Rows
	}
	vector(s, kernel, c)
}
