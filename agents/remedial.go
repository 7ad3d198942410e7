package agents

import (
	"context"
	"math/rand/v2"
	"slices"

	"loupe/envs"
	"loupe/internal/parallel"
	"loupe/internal/seeded"
	"loupe/nn"
	"loupe/nn/tensor"
)

// Remedial is a teacher that mixes the pupil's past mistakes into another's lessons. A good
// pupil learns nothing from most lessons, and to find the rest by forward passes costs a quarter
// of training on them all. It has state, so a run that it teaches cannot resume.
type Remedial struct {
	Teacher
	// Share of the lessons are mistakes, once there are enough of them.
	Share float64
	// Keep is how many of the latest mistakes it remembers.
	Keep     int
	mistakes []Lesson // oldest first
}

// Lesson favours recent mistakes.
func (r *Remedial) Lesson(rng *rand.Rand, wanted func(kind int) bool) (Lesson, error) {
	const enough = 200 // fewer would be learned by heart
	if n := len(r.mistakes); rng.Float64() < r.Share*min(1, float64(n)/enough) {
		return r.mistakes[max(rng.IntN(n), rng.IntN(n))], nil
	}
	return r.Teacher.Lesson(rng, wanted)
}

// Screen puts n of a teacher's lessons to the policy, and keeps those in which it is unsure of a
// right move. Their kinds must be among those of r's own teacher. Call it between steps of training.
func (r *Remedial) Screen(ctx context.Context, policy *nn.Model, from Teacher, n int, seed uint64) error {
	const sure, group = 0.9, 4096
	for first := 0; first < n; first += group {
		lessons := make([]Lesson, min(group, n-first))
		err := parallel.Try(ctx, len(lessons), func(i int) (err error) {
			lessons[i], err = from.Lesson(seeded.Rand(seed, uint64(first+i)), func(int) bool { return true })
			return err
		})
		if err != nil {
			return err
		}
		err = policy.Stream(ctx, pictures(lessons), nn.RunOptions{}, func(at int, out *nn.Result) error {
			for logits := range slices.Chunk(out.Logits.Floats(), envs.Actions) {
				if lessons[at].chance(logits) < sure {
					r.mistakes = append(r.mistakes, lessons[at])
				}
				at++
			}
			return nil
		})
		r.mistakes = r.mistakes[max(0, len(r.mistakes)-r.Keep):]
		if err != nil {
			return err
		}
	}
	return nil
}

// Mistakes counts those kept.
func (r *Remedial) Mistakes() int { return len(r.mistakes) }

// chance is the probability of a right action.
func (l *Lesson) chance(logits []float32) (p float32) {
	var odds [envs.Actions]float32
	tensor.Softmax(odds[:], logits)
	for action, right := range l.Right {
		if right {
			p += odds[action]
		}
	}
	return p
}
