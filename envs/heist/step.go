package heist

import (
	"loupe/envs"
	"loupe/envs/internal/draw"
)

// Procgen's physics, rounding for rounding. Conversions keep products from
// being fused with additions.

// Thrust gives an action's push along x and y in the heist games: -1, 0 or 1.
func Thrust(action int) [2]int {
	if action < 0 || action > 8 {
		return [2]int{}
	}
	return [2]int{action/3 - 1, action%3 - 1}
}

// actionOf is the inverse of [Thrust].
func actionOf(thrust [2]int) int { return 3*(thrust[0]+1) + thrust[1] + 1 }

// headings gives the way that each of the actions 0 to 8 turns the agent.
var headings = [9]draw.Heading{3, 4, 5, 2, 0, 6, 1, 0, 7}

// Step plays one action. As in Procgen, the step that ends an episode also
// restarts it, so the level is then in the first state of the next one.
func (h *Level) Step(action int) (reward float32, done bool, err error) {
	if reward, _, done, err = h.Play(action); done {
		h.Restart()
	}
	return reward, done, err
}

// Play is Step without the restart, and also says whether the step completed the level.
// Once it is done, the level must be restarted before it plays on.
func (h *Level) Play(action int) (reward float32, complete, done bool, err error) {
	if err := envs.CheckAction(action); err != nil {
		return 0, false, false, err
	}
	thrust := Thrust(action)
	h.move(thrust)
	reward, complete = h.touch()
	if thrust != [2]int{} {
		h.heading = headings[action]
	}
	h.steps++
	done = complete || action == envs.GiveUp || h.steps >= StepLimit
	return float32(float64(reward) - float64(h.stepPenalty)/1000), complete, done, nil
}

func (h *Level) move(thrust [2]int) {
	const rounds = 4
	v := &h.velocity
	for axis := range v {
		v[axis] = float32(0.9 * float64(float32(0.5*v[axis])+float32(0.375*float32(thrust[axis]))))
	}
	lead := h.leadingAxis(thrust)
	var free [2]float32
	for range rounds {
		before := free
		for _, axis := range [...]int{lead, 1 - lead} {
			if !h.nudge(axis, float32(v[axis]/rounds), 0) {
				free[axis]++
			}
		}
		if free == before {
			break
		}
	}
	for axis := range v {
		v[axis] = float32(v[axis] * float32(free[axis]/rounds))
	}
}

func (h *Level) leadingAxis(thrust [2]int) int {
	switch x, y := abs32(h.velocity[0]), abs32(h.velocity[1]); {
	case thrust[1] != 0:
		return 1
	case thrust[0] != 0 || x > y:
		return 0
	case y > x:
		return 1
	}
	return int(h.coins[h.steps/64] >> (h.steps % 64) & 1)
}

// nudge moves the agent along one axis, and reports whether it was blocked.
// depth counts the nudges by doors that led to this one.
func (h *Level) nudge(axis int, by float32, depth int) (blocked bool) {
	const deepest, doorMargin = 5, -0.001
	if by == 0 {
		axis = 1
	}
	c := &h.at[axis]
	*c += by
	if blocked = h.inWall(); blocked && by > 0 {
		*c = floor32(*c+agentHalf) - agentHalf
	} else if blocked {
		*c = -floor32(agentHalf-*c) + agentHalf
	}
	for i := h.count - 1; i >= 0; i-- {
		door := &h.bodies[i]
		if !h.locked(i) || !h.touches(door, doorMargin) {
			continue
		}
		if depth < deepest {
			clear := float64(sign(*c-door.At[axis])) * (0.5 + agentHalf)
			h.nudge(axis, float32(float64(door.At[axis])+float64(clear)-float64(*c)), depth+1)
		}
		h.velocity[axis], blocked = 0, true
	}
	return blocked
}

func sign(v float32) int {
	switch {
	case v > 0:
		return 1
	case v < 0:
		return -1
	}
	return 0
}

// solidHalf is half the side of the part of the agent that walls stop.
const solidHalf = agentHalf * float32(0.98)

func (h *Level) inWall() bool {
	low, high := Point{h.at[0] - solidHalf, h.at[1] - solidHalf}.Square(), Point{h.at[0] + solidHalf, h.at[1] + solidHalf}.Square()
	return !h.Open(low) || !h.Open(high) || !h.Open(envs.Square{X: low.X, Y: high.Y}) || !h.Open(envs.Square{X: high.X, Y: low.Y})
}

func (h *Level) touches(b *Body, margin float32) bool {
	half := &halves[b.Kind]
	return abs32(h.at[0]-b.At[0]) < agentHalf+half[0]+margin && abs32(h.at[1]-b.At[1]) < agentHalf+half[1]+margin
}

// touch gives effect to the bodies that the agent touches.
func (h *Level) touch() (reward float32, complete bool) {
	for i := h.count - 1; i >= 0; i-- {
		b := &h.bodies[i]
		if !h.present(i) || !h.touches(b, 0) {
			continue
		}
		switch {
		case b.Kind == Key:
			h.keys[b.Colour]++
			reward = float32(float64(reward) - float64(h.keyPenalty)/10)
		case b.Kind == Chest && h.keys[Green] > 0:
			h.keys[Green]--
			h.opened++
			reward = 1
		case b.Kind == Exit:
			reward, complete = ExitReward, true
			continue
		case b.Kind == Chest || h.locked(i):
			continue
		}
		h.gone |= 1 << i
	}
	return reward, complete || h.quota > 0 && h.opened >= h.quota
}
