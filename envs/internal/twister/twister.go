// Package twister makes Procgen's random draws.
package twister

import (
	"fmt"
	"math"

	"loupe/envs"
)

const words = 624

// Source is the 32-bit Mersenne Twister, MT19937, which Procgen draws from.
// It twists each word as it is used, since most levels need only a few.
type Source struct {
	state [words]uint32
	at    int
}

// Seed starts the sequence.
func (t *Source) Seed(s uint32) {
	for i := range t.state {
		t.state[i] = s
		s = 1812433253*(s^s>>30) + uint32(i+1)
	}
	t.at = 0
}

// Next gives the next word.
func (t *Source) Next() uint32 {
	i := t.at
	t.at = (i + 1) % words
	y := t.state[i]&0x80000000 | t.state[t.at]&0x7fffffff
	y = t.state[(i+397)%words] ^ y>>1 ^ (y&1)*0x9908b0df
	t.state[i] = y
	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}

// Below is Procgen's plain remainder, slight bias included.
func (t *Source) Below(n int) int { return int(t.Next() % uint32(n)) }

// Fraction may round up to 1.
func (t *Source) Fraction() float32 { return float32(float64(t.Next()) / (1 << 32)) }

// Seed32 takes a seed that is a signed or unsigned 32-bit number. what names it in the error.
func Seed32(what string, seed int64) (uint32, error) {
	if seed < math.MinInt32 || seed > math.MaxUint32 {
		return 0, fmt.Errorf("%s %d does not fit Procgen's 32 bits: want %d to %d", what, seed, math.MinInt32, uint32(math.MaxUint32))
	}
	return uint32(seed), nil
}

// Background makes every level's first draws. A bare level has no background.
func (t *Source) Background(bare bool) int {
	t.Next() // an offset that none of these games uses
	if n := t.Below(envs.Backgrounds); !bare {
		return n
	}
	return envs.NoBackground
}
