package envs

const twisterWords = 624

// twister is the 32-bit Mersenne Twister, MT19937, which Procgen draws from.
// It twists each word as it is used, since most levels need only a few.
type twister struct {
	state [twisterWords]uint32
	at    int
}

func (t *twister) seed(s uint32) {
	for i := range t.state {
		t.state[i] = s
		s = 1812433253*(s^s>>30) + uint32(i+1)
	}
	t.at = 0
}

func (t *twister) next() uint32 {
	i := t.at
	t.at = (i + 1) % twisterWords
	y := t.state[i]&0x80000000 | t.state[t.at]&0x7fffffff
	y = t.state[(i+397)%twisterWords] ^ y>>1 ^ (y&1)*0x9908b0df
	t.state[i] = y
	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}

// below is Procgen's plain remainder, slight bias included.
func (t *twister) below(n int) int { return int(t.next() % uint32(n)) }

// fraction may round up to 1.
func (t *twister) fraction() float32 { return float32(float64(t.next()) / (1 << 32)) }
