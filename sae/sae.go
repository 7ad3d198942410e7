// Package sae trains, stores, applies and explains sparse autoencoders, at any
// site of any model, and their variations: transcoders and crosscoders.
//
// An autoencoder turns a site's vector x into features f, few of them above 0,
// and those into f·Decoder + DecoderBias. A *row* is one such vector: a token
// of a text, or a position in a policy's map. Features are numbered from 0.
//
// A row's features have the same bits alone, in any batch and at any thread
// count, on the processor. Any number of goroutines may use an SAE, while none changes it.
package sae

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"loupe/internal/pick"
	"loupe/internal/suggest"
	"loupe/nn"
	"loupe/nn/tensor"
	"loupe/sae/internal/vec"
)

// Kind is how pre-activations p become features, and how that is trained.
type Kind string

// The kinds. In use, BatchTopK and Matryoshka are JumpReLU with one threshold.
const (
	ReLU       Kind = "relu"       // p, where p > 0
	Gated      Kind = "gated"      // a magnitude of its own, where p > 0
	TopK       Kind = "topk"       // the K largest of ReLU's
	BatchTopK  Kind = "batchtopk"  // trained on the largest of a whole batch
	JumpReLU   Kind = "jumprelu"   // p, where p is above the feature's threshold
	Matryoshka Kind = "matryoshka" // BatchTopK whose first features also work alone
)

// Identity is the kind of what Neurons makes. Its features are a site's own
// coordinates, of either sign, and it is neither trained nor saved.
const Identity Kind = "identity"

// Kinds lists the names of the kinds that can be trained.
func Kinds() []string {
	return []string{string(ReLU), string(Gated), string(TopK), string(BatchTopK), string(JumpReLU), string(Matryoshka)}
}

func (k Kind) check() error {
	if !slices.Contains(Kinds(), string(k)) {
		return fmt.Errorf("there is no kind of autoencoder %q%s", k, suggest.Hint(string(k), Kinds()))
	}
	return nil
}

func (k Kind) batched() bool     { return k == BatchTopK || k == Matryoshka }
func (k Kind) thresholded() bool { return k.batched() || k == JumpReLU }
func (k Kind) penalised() bool   { return k == ReLU || k == Gated || k == JumpReLU }

// Norm is a scaling of each row before encoding, which decoding undoes.
type Norm string

// The scalings, by SAELens's names. The zero value is none.
const (
	ConstantNorm Norm = "constant_norm_rescale" // to the norm √width
	LayerNorm    Norm = "layer_norm"            // to mean 0 and sample deviation 1
)

// Place is the vectors that an autoencoder reads.
type Place struct {
	// Site is empty if it is not known.
	Site string
	// OneHead narrows a site with heads to Head. Otherwise the heads are joined.
	OneHead bool
	Head    int
}

func (p Place) String() string {
	if p.OneHead {
		return fmt.Sprintf("%s, head %d", p.Site, p.Head)
	}
	return p.Site
}

// SAE is a sparse autoencoder.
type SAE struct {
	Kind Kind
	Place
	// Model names what it was trained on.
	Model string
	// BOS says whether its texts began with that token. Nil is the model's custom.
	BOS *bool

	// Encoder and Decoder have a row for each feature. New makes them, with
	// zeros after each row that must stay so.
	Encoder, Decoder         nn.Matrix
	EncoderBias, DecoderBias []float32
	// SubtractBias takes DecoderBias from a row before encoding it.
	SubtractBias bool

	// Threshold is for JumpReLU, BatchTopK and Matryoshka.
	Threshold []float32
	// Gated's magnitude is exp(MagnitudeLog) (p - EncoderBias) + MagnitudeBias.
	MagnitudeLog, MagnitudeBias []float32
	// K is for TopK. GroupMax keeps the largest of each of K equal runs instead.
	K        int
	GroupMax bool
	// Groups holds the sizes of Matryoshka's groups of features, in order.
	Groups []int

	// Centre takes each row's own mean away before encoding, and adds it after.
	Centre bool
	Norm   Norm
	// A Transcoder reads the input of the MLP whose output is Site. Skip, if it has rows, adds
	// x·Skipᵀ to what is decoded. Input is what it reads: in a set of Transcoders a site, and
	// until then circuit-tracer's name for that part of a block.
	Transcoder bool
	Input      string
	Skip       nn.Matrix

	// Labels holds what users call features.
	Labels map[int]string
	// Sources says where those came from that no person gave. Copies of an SAE share both maps.
	Sources    map[int]Source
	unlabelled []int // whose labels were removed

	origin origin
	// asLoaded is what On made this one from, or nil.
	asLoaded *SAE
}

// MaxFeatures is the most features in one autoencoder.
const MaxFeatures = 1 << 24

// New makes an autoencoder of zeros.
func New(kind Kind, width, features int) (*SAE, error) {
	if err := errors.Join(kind.check(), checkSize(width, features, 2)); err != nil {
		return nil, err
	}
	s := &SAE{Kind: kind, Encoder: vec.NewRows(features, width), Decoder: vec.NewRows(features, width),
		EncoderBias: make([]float32, features), DecoderBias: make([]float32, width), Labels: map[int]string{}, Sources: map[int]Source{}}
	if kind.thresholded() {
		s.Threshold = make([]float32, features)
	}
	if kind == Gated {
		s.MagnitudeLog, s.MagnitudeBias = make([]float32, features), make([]float32, features)
	}
	return s, nil
}

// checkSize refuses a size at which so many copies of a weight matrix do not fit.
func checkSize(width, features, copies int) error {
	if width < 1 || features < 1 || features > MaxFeatures {
		return fmt.Errorf("an autoencoder needs a width from 1 and from 1 to %d features, but has %d and %d", MaxFeatures, width, features)
	}
	if err := tensor.Fits(float64(copies) * float64(features) * float64(vec.Padded(width))); err != nil {
		return fmt.Errorf("an autoencoder of width %d with %d features %w", width, features, err)
	}
	return nil
}

// Width is the length of a row.
func (s *SAE) Width() int { return s.Encoder.Cols }

// Outputs is the length of what it decodes. That is the Width, but for a cross-layer
// transcoder, which has as much for its own layer and for each later one.
func (s *SAE) Outputs() int { return s.Decoder.Cols }

// Features is the number of features.
func (s *SAE) Features() int { return s.Decoder.Rows }

// Direction is a feature's decoder row, sharing its memory.
func (s *SAE) Direction(feature int) []float32 { return s.Decoder.Row(feature) }

// Equal reports whether another autoencoder has the same features' directions.
func (s *SAE) Equal(other *SAE) bool { return slices.Equal(s.Decoder.Data, other.Decoder.Data) }

// CheckFeatures refuses a number that is not a feature's.
func (s *SAE) CheckFeatures(features ...int) error {
	for _, f := range features {
		if err := tensor.CheckIndex("feature", f, s.Features()); err != nil {
			return err
		}
	}
	return nil
}

// NormaliseDecoder gives the decoder's rows unit length. Features grow by as
// much as their rows shrink, so the active set and the output stay.
func (s *SAE) NormaliseDecoder() error {
	if s.Kind == TopK {
		return errors.New("rescaling the features of a TopK autoencoder would change which of them it picks")
	}
	s.moveNormsToEncoder()
	return nil
}

func (s *SAE) moveNormsToEncoder() {
	s.Changed()
	for f := range s.Features() {
		row := vec.Whole(s.Decoder, f)
		norm := float32(math.Sqrt(float64(vec.Dot(row, row))))
		if norm == 0 {
			continue
		}
		vec.Scale(row, 1/norm)
		vec.Scale(s.Encoder.Row(f), norm)
		for _, values := range [][]float32{s.EncoderBias, s.Threshold, s.MagnitudeBias} {
			if values != nil {
				values[f] *= norm
			}
		}
	}
}

// only is the autoencoder with just the listed features, renumbered. Unless it
// is TopK, they keep their values.
func (s *SAE) only(features []int) *SAE {
	part := *s
	part.Encoder, part.Decoder = vec.PickRows(s.Encoder, features), vec.PickRows(s.Decoder, features)
	for _, values := range []*[]float32{&part.EncoderBias, &part.Threshold, &part.MagnitudeLog, &part.MagnitudeBias} {
		if *values != nil {
			*values = pick.At(*values, features)
		}
	}
	return &part
}
