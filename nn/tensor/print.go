package tensor

import (
	"fmt"
	"strings"
)

// String prints t by its edges, and ends with its shape.
func (t *Tensor) String() string {
	if t.IsPlaceholder() {
		return "tensor " + t.Describe()
	}
	var b strings.Builder
	stored := ""
	if t.Type() != Float32 {
		stored = " of " + string(t.Type())
	}
	t = t.stored()
	if len(t.axes) > 2 && t.Len() > 200 {
		fmt.Fprintf(&b, "mean %.4g, min %.4g, max %.4g", t.Total(Mean), t.Total(Min), t.Total(Max))
	} else {
		t.print(&b, 1)
	}
	return b.String() + "\ntensor " + t.Describe() + stored
}

func (t *Tensor) print(b *strings.Builder, depth int) {
	if len(t.axes) == 0 {
		fmt.Fprintf(b, "%8.4g", t.At(Index{}))
		return
	}
	const edge = 3
	gap, most := ",\n"+strings.Repeat(" ", depth), 2*edge+1
	if len(t.axes) == 1 {
		gap, most = ", ", 16
	}
	b.WriteByte('[')
	for i := 0; i < t.shape[0]; i++ {
		if i > 0 {
			b.WriteString(gap)
		}
		if i == edge && t.shape[0] > most {
			b.WriteString("..." + gap)
			i = t.shape[0] - edge
		}
		t.pick(0, i).print(b, depth+1)
	}
	b.WriteByte(']')
}
