package sae

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"loupe/internal/pick"
	"loupe/nn"
	"loupe/nn/models"
	"loupe/sae/internal/vec"
)

// Change turns a feature's value f into Gain f + Offset, in every row.
type Change struct{ Gain, Offset float32 }

// Splice puts an autoencoder into a run. The site becomes its changed features,
// decoded, plus the error term, which is taken before the changes. So a splice
// with no changes leaves every bit alone.
type Splice struct {
	Changes map[int]Change
	// NoError leaves the error term out.
	NoError bool
	// SharedError counts the error term as the features' own, each in proportion to its
	// value. So ablating features that hold a third of a row's sum takes a third of its error.
	SharedError bool
	// Where picks positions; by default all.
	Where nn.Where
}

// Ablation is the splice that zeroes features.
func Ablation(features ...int) Splice {
	sp := Splice{Changes: map[int]Change{}}
	for _, f := range features {
		sp.Changes[f] = Change{}
	}
	return sp
}

// Hook is Edit, at the autoencoder's site.
func (s *SAE) Hook(sp Splice) (nn.Hook, error) {
	if s.Site == "" {
		return nn.Hook{}, errNoSite
	}
	edit, err := s.Edit(sp)
	return nn.Hook{Site: s.Site, Edit: edit}, err
}

var (
	errNoSite     = errors.New("this autoencoder's file does not say which site it reads: give the site when loading it")
	errTranscoder = errors.New("this is a transcoder, which reads one site and writes another: alone it can encode and decode tensors; to put it into a model, load it with those of the other layers, as transcoders")
)

// Edit makes an edit that only the autoencoder's own site accepts. Gradients
// through it are exact: they pass through the encoder too.
func (s *SAE) Edit(sp Splice) (*nn.Edit, error) {
	t, err := s.Transform(sp)
	if err != nil {
		return nil, err
	}
	return nn.Apply(t, s.narrow(sp.Where)), nil
}

// Transform is the splice as a function of vectors, whatever its Where.
func (s *SAE) Transform(sp Splice) (nn.Transform, error) {
	if s.Transcoder {
		return nil, errTranscoder
	} else if sp.NoError && s.Skip.Rows > 0 {
		return nil, errors.New("this autoencoder has a skip connection, so it can be put into a model only with its error term")
	}
	changed := slices.Sorted(maps.Keys(sp.Changes))
	if err := s.CheckFeatures(changed...); err != nil {
		return nil, err
	}
	t := &spliced{SAE: s, weights: make([]float32, s.Features()), offset: make([]float32, vec.Padded(s.Width())),
		noError: sp.NoError, shared: sp.SharedError && !sp.NoError}
	var moved []int
	for _, f := range changed {
		change := sp.Changes[f]
		if !nn.Finite([]float32{change.Gain, change.Offset}) {
			return nil, fmt.Errorf("feature %d would become NaN or infinite", f)
		}
		vec.Blend(t.offset, 1, t.offset, change.Offset, vec.Whole(s.Decoder, f))
		if change.Gain != 1 {
			moved, t.weights[f] = append(moved, f), change.Gain-1
		}
	}
	if !t.noError && !t.shared && (s.Kind != TopK || len(moved) == 0) {
		t.SAE, t.weights = s.only(moved), pick.At(t.weights, moved) // the others need not be computed
	}
	return t, nil
}

// narrow adds the place's head to where.
func (p Place) narrow(where nn.Where) nn.Where {
	if !p.OneHead {
		return where
	}
	narrowed := nn.Where{}
	maps.Copy(narrowed, where)
	narrowed["head"] = []int{p.Head}
	return narrowed
}

// spliced adds scale (Σ weight f direction + offset) to a row, and takes away the share
// lost of its error. As the error is the row less its reconstruction, that gives
// (1 - lost) row + lost mean + scale (Σ (weight + lost) f direction + offset + lost bias).
type spliced struct {
	*SAE
	weights, offset []float32
	noError, shared bool
}

// Fits refuses any site but the autoencoder's own.
func (s *SAE) Fits(site nn.Site) error {
	if s.Site != "" && canonical(s.Site) != canonical(site.Name) {
		return fmt.Errorf("this autoencoder was trained on %s, so it cannot be used at %s", s.Site, site.Name)
	}
	return nil
}

// canonical gives one name to the residual stream between two blocks.
func canonical(site string) string {
	var block int
	if _, err := fmt.Sscanf(site, "blocks.%d.hook_resid_post", &block); err == nil {
		return models.Site(block+1, "hook_resid_pre")
	}
	return site
}

// lost is the share of a row's error that goes. If that depends on the features, total is the sum of their values.
func (t *spliced) lost(entries []Entry) (share, total float32) {
	if t.noError {
		return 1, 0
	} else if !t.shared {
		return 0, 0
	}
	for _, e := range entries {
		share, total = share-float32(t.weights[e.Index]*e.Value), total+e.Value
	}
	if total <= 0 {
		return 0, 0
	}
	return share / total, total
}

// weigh multiplies a row's entries by their factors, and drops those that become 0. It works in place.
func (t *spliced) weigh(entries []Entry, lost float32) []Entry {
	for k, e := range entries {
		entries[k].Value *= t.weights[e.Index] + lost
	}
	return slices.DeleteFunc(entries, func(e Entry) bool { return e.Value == 0 })
}

// inner is what a row's scale multiplies.
func (t *spliced) inner(w *scratch, weighed []Entry, lost float32) []float32 {
	sum := w.room(0, len(t.offset))
	copy(sum, t.offset)
	if lost != 0 {
		vec.Blend(sum[:t.Width()], 1, sum, lost, t.DecoderBias)
	}
	w.addRows(sum, weighed, t.Decoder)
	return sum
}

func (t *spliced) Apply(x nn.Matrix) {
	code := t.Encode(x)
	inBlocks(x.Rows, scanRows, func(_, from, to int) {
		w := borrow()
		defer w.release()
		for i := from; i < to; i++ {
			lost, _ := t.lost(code.Row(i))
			vec.Blend(x.Row(i), 1-lost, x.Row(i), code.Scale(i), t.inner(w, t.weigh(code.Row(i), lost), lost))
			if lost != 0 && code.Means != nil {
				shift(x.Row(i), lost*code.Means[i])
			}
		}
	})
}

func (t *spliced) Back(x, grad nn.Matrix) {
	code, gains := t.Encode(x), t.gains()
	var decoded nn.Matrix
	if t.shared {
		decoded = t.Decode(code)
	}
	slopes := t.Slopes(code, grad)
	inBlocks(x.Rows, scanRows, func(_, from, to int) {
		w := borrow()
		defer w.release()
		var weighed []Entry
		for i := from; i < to; i++ {
			entries, g := code.Row(i), grad.Row(i)
			lost, total := t.lost(entries)
			weighed = t.weigh(append(weighed[:0], entries...), lost)
			inner := t.inner(w, weighed, lost)
			var ofError float32 // its slope, for each unit of the total
			for j := 0; total > 0 && j < len(g); j++ {
				ofError += g[j] * (x.At(i, j) - decoded.At(i, j)) / total
			}
			for k, e := range entries {
				entries[k].Value = (t.weights[e.Index] + lost) * (slopes[code.Starts[i]+k] + ofError)
				if t.Kind == Gated {
					entries[k].Value *= gains[e.Index]
				}
			}
			through := w.zeros(1, 1, len(t.offset)).Data
			w.addRows(through, entries, t.Encoder)
			through = through[:len(g)]
			if code.Scales != nil {
				t.scaleBack(through, x.Row(i), g, inner, code, i)
			}
			if code.Means != nil {
				shift(through, lost*mean(g)-mean(through))
			}
			vec.Blend(g, 1-lost, g, 1, through)
		}
	})
}

// scaleBack turns the gradient at the scaled row into that at the centred one.
// The scale both divides the encoder's input and multiplies inner.
func (t *spliced) scaleBack(through, x, g, inner []float32, code *Code, row int) {
	count, epsilon := t.scaling()
	size, centre := code.Scales[row], float32(0)
	if code.Means != nil {
		centre = code.Means[row]
	}
	divisor, slope := size+epsilon, float32(0)
	for j, v := range x {
		slope += g[j]*inner[j] - through[j]*(v-centre)/(divisor*divisor)
	}
	for j, v := range x {
		through[j] /= divisor
		if size > 0 {
			through[j] += slope * (v - centre) / (count * size)
		}
	}
}
