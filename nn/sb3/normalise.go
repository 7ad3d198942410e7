package sb3

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/ops"
	"loupe/nn/tensor"
)

// statistics is what VecNormalize does to one part of an observation.
type statistics struct {
	shape           []int
	mean, deviation []float32
	clip            float32
}

const howToSay = `give the file that VecNormalize.save wrote, with nn.load(path, { normalize = "vecnormalize.pkl" }) or a script's normalize=, ` +
	"or say normalize = false if the agent saw observations as they are"

// statistics finds those that the agent needs, by the keys of its observations.
func (s *saved) statistics(path string, o Options) map[string]statistics {
	note := func(format string, args ...any) {
		if o.Note != nil {
			o.Note(fmt.Sprintf(format, args...))
		}
	}
	parts := partsOf(s.get("observation_space"))
	if o.Unnormalised {
		return nil
	} else if o.Statistics != "" {
		return readStatistics(o.Statistics, parts)
	}
	need := s.need(parts)
	if need == never {
		return nil
	}
	found := beside(path, o.Admit)
	switch {
	case found == "" && need == surely:
		tensor.Failf("it was trained under VecNormalize, and no vecnormalize.pkl beside it can be read: %s", howToSay)
	case found == "":
		note("%s does not show whether it was trained under VecNormalize, and is taken to need no statistics. To settle that, %s.", path, howToSay)
		return nil
	}
	all := readStatistics(found, parts)
	if need == perhaps && len(all) > 0 && !s.wasNormalisedBy(all, parts) {
		tensor.Failf("it does not show whether it was trained with the statistics in %s: %s", found, howToSay)
	}
	note("Using the VecNormalize statistics in %s.", found)
	return all
}

type certainty int

const (
	never certainty = iota
	perhaps
	surely
)

// need judges whether the agent's observations were normalised. An on-policy algorithm keeps an original observation only
// under VecNormalize. An off-policy one always does: the last, under VecNormalize, and otherwise the one before.
func (s *saved) need(parts []part) certainty {
	last, original := s.get("_last_obs"), s.get("_last_original_obs")
	if original.IsNone() {
		return never
	}
	_, offPolicy := s.attributes["buffer_size"]
	need := never
	for _, p := range parts {
		seen, known := p.of(last).Array()
		raw, _ := p.of(original).Array()
		switch {
		case p.kind != "Box" || p.dtype[:min(1, len(p.dtype))] != "f" && p.of(last).Type() == p.dtype: // normalised values are floats
		case !offPolicy || known && (p.of(last).Type() != p.of(original).Type() || !p.holds(seen.Data) && p.holds(raw.Data)):
			return surely
		case known && (slices.Equal(seen.Data, raw.Data) || p.dtype == "f8"): // VecNormalize gives float32
		default:
			need = perhaps
		}
	}
	return need
}

// holds reports whether some observations, end to end, are within a Box.
func (s space) holds(values []float32) bool {
	for i, v := range values {
		if v < s.low[i%len(s.low)] || v > s.high[i%len(s.low)] {
			return false
		}
	}
	return true
}

// wasNormalisedBy reports whether some statistics turn an off-policy agent's last observation into what it saw.
func (s *saved) wasNormalisedBy(all map[string]statistics, parts []part) bool {
	for _, p := range parts {
		st, has := all[p.key]
		if !has {
			continue
		}
		seen, _ := p.of(s.get("_last_obs")).Array()
		raw, _ := p.of(s.get("_last_original_obs")).Array()
		if len(seen.Data) == 0 || len(seen.Data) != len(raw.Data) {
			return false
		}
		for i, v := range raw.Data {
			k := i % len(st.mean)
			if want := max(-st.clip, min(st.clip, (v-st.mean[k])/st.deviation[k])); math.Abs(float64(want-seen.Data[i])) > 1e-2 {
				return false
			}
		}
	}
	return true
}

var checkpointName = regexp.MustCompile(`^(.*)_(\d+_steps)$`)

// beside looks for statistics where CheckpointCallback, the RL Zoo and the library's own guide put them.
func beside(path string, admit func(string) error) string {
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	places := []string{filepath.Join(stem, "vecnormalize.pkl"), filepath.Join(filepath.Dir(path), "vecnormalize.pkl"), filepath.Join(filepath.Dir(path), "vec_normalize.pkl")}
	if checkpointName.MatchString(stem) {
		places = slices.Insert(places, 0, checkpointName.ReplaceAllString(stem, "${1}_vecnormalize_${2}.pkl"))
	}
	for _, place := range places {
		if admit != nil && admit(place) != nil {
			continue
		}
		if _, err := os.Stat(place); err == nil {
			return place
		}
	}
	return ""
}

func readStatistics(path string, parts []part) map[string]statistics {
	if info := tensor.Must(os.Stat(path)); !info.Mode().IsRegular() || info.Size() > maxSettings {
		tensor.Failf("%s is not a file of at most %d bytes", path, maxSettings)
	}
	all, err := tensor.Try(func() map[string]statistics {
		return statisticsOf(tensor.Must(checkpoint.Unpickle(tensor.Must(os.ReadFile(path)))), parts)
	})
	if err != nil {
		tensor.Failf("%s: %w", path, err)
	}
	return all
}

func statisticsOf(wrapper checkpoint.Object, parts []part) map[string]statistics {
	if wrapper.Class() != "stable_baselines3.common.vec_env.vec_normalize.VecNormalize" {
		tensor.Failf("it holds a %.80q, and not Stable-Baselines3's own VecNormalize", wrapper.Class())
	}
	all := map[string]statistics{}
	if !wrapper.Get("norm_obs").Flag(true) {
		return all
	}
	for _, p := range parts {
		running := p.of(wrapper.Get("obs_rms"))
		if running.IsNone() && p.key != "" {
			continue
		}
		mean, variance := array(running.Get("mean"), "mean"), array(running.Get("var"), "variance")
		stacked := len(p.shape) == 1 && len(mean.Shape) == 1 && p.shape[0]%len(mean.Data) == 0
		if p.kind != "Box" || !slices.Equal(mean.Shape, variance.Shape) || !slices.Equal(mean.Shape, p.shape) && !stacked {
			tensor.Failf("its statistics have the shape %v, and the agent's observations %v", mean.Shape, p.shape)
		}
		st := statistics{shape: mean.Shape, mean: mean.Data, clip: float32(wrapper.Get("clip_obs").Number(10))}
		for _, v := range variance.Data {
			st.deviation = append(st.deviation, float32(math.Sqrt(float64(v)+wrapper.Get("epsilon").Number(1e-8))))
		}
		if !nn.Finite(st.mean) || !nn.Finite(st.deviation) {
			tensor.Failf("its statistics hold NaN or infinity")
		}
		all[p.key] = st
	}
	if len(all) == 0 {
		tensor.Failf("it has statistics for none of the agent's observations")
	}
	return all
}

// normalise applies the statistics to x, whose axes are those of shape. If x is a stack of several
// observations, which were normalised one by one, it also says how many.
func (st statistics) normalise(x *nn.Tensor, shape tensor.Shape) (_ *nn.Tensor, stack int) {
	standard := func(x *nn.Tensor) *nn.Tensor {
		sizes := slices.Concat(st.shape, []int{1})[:len(shape.Axes)]
		mean, deviation := tensor.Must(tensor.From(st.mean, shape.Axes, sizes)), tensor.Must(tensor.From(st.deviation, shape.Axes, sizes))
		return ops.Clamp(tensor.Div.Of(tensor.Sub.Of(x, mean), deviation), tensor.Scalar(-st.clip), tensor.Scalar(st.clip))
	}
	if stack = shape.Len() / len(st.mean); stack == 1 {
		return standard(x), 0
	}
	// What comes before an episode's start is zeros, both as it is given and as the agent saw it.
	x = ops.Split(x, "feature", tensor.Shape{Axes: []string{"frame", "feature"}, Sizes: []int{stack, -1}})
	newest := tensor.Equal.Of(tensor.Range("frame", stack), tensor.Scalar(float32(stack-1)))
	begun := tensor.Do(ops.Cumsum{Axis: "frame"}, tensor.Add.Of(tensor.Max.Of(tensor.Abs.Of(x), "feature"), newest))
	return ops.Merge(tensor.Where.Of(begun, standard(x), tensor.Scalar(0)), "feature", "frame", "feature"), stack
}
