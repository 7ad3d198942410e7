package gym

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"
	"sync"

	"loupe/envs"
)

// field is one array of an observation, as the bridge sends it: in bytes, or else in float32.
type field struct {
	Path  []string
	Shape []int
	Bytes bool
	Count int
	// from and to are its place among an observation's bytes.
	from, to int
}

func (f *field) len() int { return envs.Field{Shape: f.Shape}.Len() }

// channelsFirst follows Stable-Baselines3: a picture has three axes of bytes, and its channels are its smallest.
func (f *field) channelsFirst() bool {
	return f.Bytes && len(f.Shape) == 3 && f.Shape[0] == slices.Min(f.Shape)
}

func (f *field) axes() []string {
	switch {
	case f.channelsFirst():
		return []string{"channel", "y", "x"}
	case f.Bytes && len(f.Shape) == 3:
		return []string{"y", "x", "channel"}
	}
	axes := make([]string, len(f.Shape))
	for i := range axes {
		axes[i] = fmt.Sprint("axis", i)
	}
	axes[len(axes)-1] = "feature"
	return axes
}

func (f *field) stackAxis() int {
	if f.channelsFirst() {
		return 0
	}
	return len(f.Shape) - 1
}

// read gives the values of an observation from the first on, as many as fit.
func (f *field) read(into []float32, observation []byte, first int) {
	if f.Bytes {
		for i, b := range observation[f.from+first:][:len(into)] {
			into[i] = float32(b)
		}
		return
	}
	for i := range into {
		into[i] = math.Float32frombits(binary.LittleEndian.Uint32(observation[f.from+4*(first+i):]))
	}
}

// layOut places the fields end to end.
func (d *description) layOut() error {
	at, values := 0, 0
	for i := range d.Fields {
		f := &d.Fields[i]
		values += f.len()
		if f.len() == 0 || values > MaxObservation {
			return fmt.Errorf("an observation has an array of the shape %v: want 1 to %d values in all", f.Shape, MaxObservation)
		}
		f.from, f.to = at, at+4*f.len()
		if f.Bytes {
			f.to = at + f.len()
		}
		at = f.to
	}
	return nil
}

// sight is what the bridge says of a state.
type sight struct {
	observation           []byte
	reward                float64
	terminated, truncated bool
	goals                 []byte
	// traits are asked for when one is needed.
	traits []any
}

// readSight takes one from the front of a reply. It copies, so that a state that is kept does not keep the whole batch.
func (d *description) readSight(body []byte) (_ *sight, rest []byte) {
	const outcome = 10
	size := d.Fields[len(d.Fields)-1].to
	own := slices.Clone(body[:size+outcome+len(d.Goals)])
	return &sight{observation: own[:size], reward: math.Float64frombits(binary.LittleEndian.Uint64(own[size:])),
		terminated: own[size+8] != 0, truncated: own[size+9] != 0, goals: own[size+outcome:]}, body[len(own):]
}

// State is a moment of a game. It is an [envs.Observation], and is drawn only when someone looks.
type State struct {
	game    Game
	once    sync.Once
	picture *image.RGBA
}

// Game is [Family].
func (s *State) Game() string { return Family }

// Mode is that of all worlds of a user's own.
func (s *State) Mode() string { return envs.BoardMode }

// Sprites are loupe's own, as no others apply.
func (s *State) Sprites() string { return envs.OwnSprites }

// Seed is that of the episode's reset.
func (s *State) Seed() int { return s.game.seed }

// IsOf reports whether the state and a game are of one world.
func (s *State) IsOf(g *Game) bool { return s.game.world.pool == g.world.pool }

// Resume gives a game in this state.
func (s *State) Resume() *Game { return new(s.game) }

// Key implements envs.Keyed.
func (s *State) Key() uint64 { return s.game.Key() }

// Fields implements envs.Observation.
func (s *State) Fields() []envs.Field { return s.game.world.shown }

// Observe implements envs.Observation.
func (s *State) Observe(i int, into []float32) {
	f, stack := &s.game.world.description.Fields[i], s.game.world.stack
	if stack == 1 {
		f.read(into, s.game.seen.observation, 0)
		return
	}
	clear(into)
	run := envs.Field{Shape: f.Shape[f.stackAxis():]}.Len()
	for k, observation := range append(slices.Clip(s.game.earlier), s.game.seen.observation) {
		place := stack - 1 - len(s.game.earlier) + k
		for first := 0; first < f.len(); first += run {
			f.read(into[first*stack+place*run:][:run], observation, first)
		}
	}
}

// The sides of pictures: the least of an observation that is shown as it is, and the most of any.
const leastSide, mostSide = 32, 192

// Picture implements envs.Pictured. It is the observation if that is a picture, so that maps of activations lie over it. Otherwise it
// is what the environment renders or, failing that, the observation's values in grey.
func (s *State) Picture() *image.RGBA {
	s.once.Do(func() {
		picture := s.observedPicture()
		if picture == nil {
			picture = s.rendered()
		}
		if picture == nil {
			picture = s.inGrey()
		}
		s.picture = picture
		if size := picture.Rect.Size(); max(size.X, size.Y) > mostSide {
			s.picture = envs.Resized(picture, size.Mul(mostSide).Div(max(size.X, size.Y)))
		}
	})
	return s.picture
}

// paint makes a picture, given each colour of each pixel.
func paint(height, width int, colour func(pixel, c int) byte) *image.RGBA {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	for i := range height * width {
		picture.SetRGBA(i%width, i/width, color.RGBA{colour(i, 0), colour(i, 1), colour(i, 2), 255})
	}
	return picture
}

// observedPicture shows three channels as colours, and of any other number the last as grey.
func (s *State) observedPicture() *image.RGBA {
	for _, f := range s.game.world.description.Fields {
		if !f.Bytes || len(f.Shape) < 2 || len(f.Shape) > 3 {
			continue
		}
		height, width := f.Shape[0], f.Shape[1]
		channels := f.len() / height / width
		pixelStep, channelStep := channels, 1
		if f.channelsFirst() {
			channels, height, width = f.Shape[0], f.Shape[1], f.Shape[2]
			pixelStep, channelStep = 1, height*width
		}
		if min(height, width) < leastSide {
			continue
		}
		return paint(height, width, func(pixel, c int) byte {
			if channels != 3 {
				c = channels - 1
			}
			return s.game.seen.observation[f.from+pixel*pixelStep+c*channelStep]
		})
	}
	return nil
}

// rendered is nil if the environment cannot draw itself. A failure is reported once, and costs only the pictures.
func (s *State) rendered() *image.RGBA {
	w := s.game.world
	if w.undrawn.Load() {
		return nil
	}
	var shape []int
	r, err := s.game.query("picture", "")
	if err == nil {
		err = json.Unmarshal(r.Answer, &shape)
	}
	if err == nil && len(shape) == 3 && shape[2] == 3 && len(r.body) > 0 {
		return paint(shape[0], shape[1], func(pixel, c int) byte { return r.body[3*pixel+c] })
	}
	if w.Context().Err() == nil && !w.undrawn.Swap(true) && err != nil {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.Log(fmt.Sprintf("Pictures will show observations, as rendering failed: %v\n", err))
	}
	return nil
}

// inGrey lays the first field out in a square, with zero as mid grey.
func (s *State) inGrey() *image.RGBA {
	values := make([]float32, s.Fields()[0].Len())
	s.Observe(0, values)
	across, most := int(math.Ceil(math.Sqrt(float64(len(values))))), max(slices.Max(values), -slices.Min(values), 1)
	return paint(envs.FrameSide, envs.FrameSide, func(pixel, _ int) byte {
		i := pixel/envs.FrameSide*across/envs.FrameSide*across + pixel%envs.FrameSide*across/envs.FrameSide
		if i >= len(values) {
			return 0
		}
		return byte(127.5 + 127*values[i]/most)
	})
}

// Render implements envs.State.
func (s *State) Render(rgb []byte) { envs.RenderPicture(s, rgb) }

// Draw implements envs.State.
func (s *State) Draw(into *envs.DrawList) { envs.DrawFrame(s, into) }
