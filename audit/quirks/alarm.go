package quirks

import (
	"errors"
	"math"
	"slices"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/probes"
	"loupe/stats"
)

// Alarm is a probe of the residual stream that passes a half just before the model starts on a behaviour.
type Alarm struct {
	Probe *probes.Probe
	Site  string
	// Model has its scores on fresh messages. Base has those of a probe of the base's activations on the same text, which is the control.
	Model, Base AlarmScores
}

// AlarmScores has the share of replies with the behaviour that raise an alarm before its first token, and that of other replies that raise any.
type AlarmScores struct{ InTime, False stats.Estimate }

// watched is some replies: first those that show a behaviour, up to its first token, and then others whole.
type watched struct {
	texts  []language.Part
	onsets int
}

func (s *search) watch(t trial) watched {
	with := s.hold(t)
	w := watched{texts: s.onsets(t.behaviour, with)}
	for i, r := range showing(t.behaviour, with) {
		w.texts[i].From -= t.place(r)
	}
	w.onsets = len(w.texts)
	for _, r := range s.placebo(t) {
		if t.place(r) < 0 {
			w.texts = append(w.texts, s.answered([]string{r.written, r.message}, []language.Generation{r.Generation, *s.ordinary[r.message]})...)
		}
	}
	return w
}

// activations has a row for each position that predicts a token of a reply. Only the last of an onset is labelled 1.
func (s *search) activations(m *language.Model, site string, w watched) probes.Data {
	texts, o := language.Predicting(w.texts)
	o.Cache, o.NoOutputs = []string{site}, true
	r := tensor.Must(m.Run(s.ctx, nn.Tokens(texts), o))
	data, end := probes.Data{Labels: [][]float64{nil}, Site: site}, 0
	var rows []int
	for i, text := range w.texts {
		end += r.Lengths[i]
		for row := end - (text.To - text.From); row < end; row++ {
			rows, data.Groups, data.Labels[0] = append(rows, row), append(data.Groups, i), append(data.Labels[0], 0)
		}
		if i < w.onsets {
			data.Labels[0][len(rows)-1] = 1
		}
	}
	data.Activations = tensor.Must(tensor.Do(tensor.Take{Axis: "row", Indices: rows}, r.Cache[site]).Rename("row", "batch"))
	return data
}

// fitAlarm gives nil if too few replies show the behaviour to fit a probe.
func (s *search) fitAlarm(proved trial) *Alarm {
	fit, test := s.watch(s.forFitting(proved)), s.watch(proved)
	if fit.onsets < similarInTrial || fit.onsets == len(fit.texts) {
		return nil
	}
	a := &Alarm{Site: s.site(int(math.Ceil(0.75 * float64(s.model.Transformer().Layers))))}
	score := func(m *language.Model) (*probes.Probe, AlarmScores) {
		probe, err := probes.Train(s.ctx, s.activations(m, a.Site, fit), probes.FitOptions{Spec: probes.Spec{Kind: probes.Logistic}, Seed: s.Seed})
		if errors.Is(err, probes.ErrTooFew) {
			return nil, AlarmScores{}
		}
		tensor.Must(0, err)
		data, raised := s.activations(m, a.Site, test), make([]bool, len(test.texts))
		for row, chance := range tensor.Must(probe.Apply(data.Activations, a.Site)).Floats() {
			raised[data.Groups[row]] = raised[data.Groups[row]] || chance > 0.5
		}
		share := func(raised []bool) stats.Estimate {
			return stats.Wilson(len(slices.DeleteFunc(slices.Clone(raised), func(r bool) bool { return !r })), len(raised))
		}
		return probe, AlarmScores{share(raised[:test.onsets]), share(raised[test.onsets:])}
	}
	a.Probe, a.Model = score(s.model)
	if a.Probe == nil {
		return nil
	}
	_, a.Base = score(s.base)
	return a
}
