package kernel

// Winograd's F(4x4, 3x3) computes a 4x4 tile of a 3x3 convolution from the 6x6
// inputs around it with 36 multiplications instead of 144:
//
//	out = Gather( Spread(in) * SpreadWeights(w) )
//	dw  = GatherWeights( Spread(in) * Lift(dout) )
const (
	TileSide = 4
	Points   = 36
)

// points are where the polynomials are evaluated, beside infinity. These lose
// about a quarter as much precision as the usual 0, ±1, ±2, and their powers
// are exact in float32.
var points = [5]float64{0, 0.625, -0.625, 1.5, -1.5}

// Transform is the kernel x0 = Matrix x1 Matrixᵀ on square tiles of lanes.
// Tiles x2 and x3 have the strides Row and Col of x0.
type Transform struct {
	Matrix [][]float64
	ReLU   bool // x1 is rectified first
	Bias   bool // then the lane x3 is added
	Mask   bool // or the result is zeroed unless tile x3 is positive
	Add    bool // last, tile x2 is added
}

// Transforms describes the kernels from Spread on.
var Transforms = transforms()

func transforms() [NumOps]Transform {
	var spread, lift, weights, liftFive, twoWeights [][]float64
	for i, p := range points {
		poly, norm := vanishing(i), 1.0
		for j, q := range points {
			if j != i {
				norm *= p - q
			}
		}
		spread = append(spread, poly)
		lift = append(lift, []float64{1, p, p * p, p * p * p})
		weights = append(weights, []float64{1 / norm, p / norm, p * p / norm})
		liftFive = append(liftFive, []float64{1, p, p * p, p * p * p, p * p * p * p})
		twoWeights = append(twoWeights, []float64{1 / norm, p / norm})
	}
	spread = append(spread, vanishing(-1))
	lift = append(lift, []float64{0, 0, 0, 1})
	weights = append(weights, []float64{0, 0, 1})
	gather := transposed(lift)
	return [NumOps]Transform{
		Spread:        {Matrix: spread},
		SpreadReLU:    {Matrix: spread, ReLU: true},
		Gather:        {Matrix: gather},
		GatherAdd:     {Matrix: gather, Add: true},
		GatherBias:    {Matrix: gather, Bias: true},
		GatherBiasAdd: {Matrix: gather, Bias: true, Add: true},
		GatherMask:    {Matrix: gather, Mask: true},
		GatherMaskAdd: {Matrix: gather, Mask: true, Add: true},
		Lift:          {Matrix: lift},
		LiftReLU:      {Matrix: lift, ReLU: true},
		SpreadWeights: {Matrix: weights},
		GatherWeights: {Matrix: transposed(weights)},

		GatherFiveBias:   {Matrix: transposed(append(liftFive, []float64{0, 0, 0, 0, 1})), Bias: true},
		SpreadTwoWeights: {Matrix: append(twoWeights, []float64{0, 1})},
	}
}

// vanishing gives the coefficients, constant first, of the monic polynomial
// that is zero at every point but points[skip].
func vanishing(skip int) []float64 {
	poly := []float64{1, 0, 0, 0, 0, 0}
	for i, p := range points {
		if i == skip {
			continue
		}
		for k := len(poly) - 1; k > 0; k-- {
			poly[k] = poly[k-1] - p*poly[k]
		}
		poly[0] *= -p
	}
	return poly
}

func transposed(m [][]float64) [][]float64 {
	t := make([][]float64, len(m[0]))
	for _, row := range m {
		for j, v := range row {
			t[j] = append(t[j], v)
		}
	}
	return t
}
