package graph

// Scenes gives the draw list of an example's frame. It is called concurrently.
type Scenes func(example int, into *Scene)

// Scene is a draw list.
type Scene struct{}

// From is s for the examples from first on.
func (s Scenes) From(first int) Scenes {
	if s == nil || first == 0 {
		return s
	}
	return func(example int, into *Scene) { s(first+example, into) }
}
