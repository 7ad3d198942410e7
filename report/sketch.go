package report

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"
	"strings"

	"github.com/mattn/go-runewidth"
)

// block is lines of terminal text that all take one width.
type block struct {
	lines []string
	width int
}

// add appends text that holds no escape codes, cut or padded to fit.
func (b *block) add(text string) {
	b.lines = append(b.lines, runewidth.FillRight(runewidth.Truncate(text, b.width, ""), b.width))
}

// paint colours text, if the terminal has colour. Either colour may be nil.
func (t Terminal) paint(text string, ink, ground color.Color) string {
	if !t.Colour || ink == nil && ground == nil {
		return text
	}
	if ink != nil {
		text = "\x1b[38;2;" + channels(ink) + "m" + text
	}
	if ground != nil {
		text = "\x1b[48;2;" + channels(ground) + "m" + text
	}
	return text + "\x1b[0m"
}

// Sheet draws s as text, with as many tiles side by side as fit.
func (t Terminal) Sheet(s Sheet) (string, error) {
	if err := s.check(); err != nil {
		return "", err
	}
	blocks := make([]block, len(s.Tiles))
	for i, tile := range s.Tiles {
		blocks[i] = t.tile(tile)
	}
	return t.flow(s.Title, blocks, s.across()), nil
}

func (t Terminal) tile(tile Tile) block {
	switch {
	case tile.Heat != nil:
		return t.heat(tile)
	case len(tile.Squares) > 0:
		return t.squares(tile)
	}
	b := block{width: min(tile.Image.Bounds().Dx(), t.Columns())}
	b.add(Escape(tile.Title))
	b.lines = append(b.lines, strings.Split(strings.TrimSuffix(t.Picture(tile.Image), "\n"), "\n")...)
	return b
}

// flow sets blocks in rows under a title.
func (t Terminal) flow(title string, blocks []block, across int) string {
	const gap = "  "
	var b strings.Builder
	if title != "" {
		b.WriteString(strings.Join(Wrap(Escape(title), t.Columns()), "\n") + "\n")
	}
	for len(blocks) > 0 {
		n, used, height := 0, 0, 0
		for ; n < min(across, len(blocks)) && (n == 0 || used+blocks[n].width <= t.Columns()); n++ {
			used, height = used+blocks[n].width+len(gap), max(height, len(blocks[n].lines))
		}
		for y := range height {
			line := ""
			for _, next := range blocks[:n] {
				if y >= len(next.lines) {
					line += strings.Repeat(" ", next.width) + gap
				} else {
					line += next.lines[y] + gap
				}
			}
			b.WriteString(strings.TrimRight(line, " ") + "\n")
		}
		blocks = blocks[n:]
	}
	return b.String()
}

// heat gives each cell two characters. Without colour they are a sign and a
// digit, which counts ninths of the scale.
func (t Terminal) heat(tile Tile) block {
	const mostRows = 64
	h, s, left := tile.Heat, tile.Heat.scale(), 0
	var names []string
	if h.YLabels != nil && h.Rows <= mostRows {
		names = shorten(h.YLabels)
		for _, name := range names {
			left = min(max(left, runewidth.StringWidth(name)+1), t.Columns()/2)
		}
	}
	values, rows, cols := h.shrunk(mostRows, max(1, (t.Columns()-left)/2))
	key := brief(s.low) + " to " + brief(s.high)
	b := block{width: max(left+2*cols, min(t.Columns(), max(len(key), runewidth.StringWidth(Escape(tile.Title)))))}
	b.add(Escape(tile.Title))
	for y := range rows {
		line := ""
		if names != nil {
			line = runewidth.FillRight(runewidth.Truncate(names[y], max(left-1, 0), ""), left)
		}
		for _, v := range values[y*cols:][:cols] {
			switch ninths := math.Round(9 * s.share(v)); {
			case t.Colour:
				line += t.paint("  ", nil, s.colour(v))
			case math.IsNaN(v):
				line += " ?"
			case ninths == 0:
				line += " ."
			default:
				line += fmt.Sprintf("%2.0f", ninths)
			}
		}
		b.lines = append(b.lines, line+strings.Repeat(" ", b.width-left-2*cols))
	}
	if h.XLabels != nil {
		line, labels := strings.Repeat(" ", left), shorten(h.XLabels)
		for x := range cols {
			if at := left + 2*x; x == 0 || runewidth.StringWidth(line) < at {
				line = runewidth.FillRight(line, at) + labels[(x*h.Cols+cols-1)/cols]
			}
		}
		b.add(line)
	}
	b.add(key)
	return b
}

// squares gives each square two characters: its letter or ring, and its arrow
// or path. It leaves out all but one row of the wall around them.
func (t Terminal) squares(tile Tile) block {
	box := tile.occupied()
	box = box.Intersect(image.Rect(0, 0, min(len(tile.Squares[0]), box.Min.X+t.Columns()/2), len(tile.Squares)))
	over := map[image.Point]string{}
	for _, p := range tile.Path {
		over[p] = t.paint("*", pathColour, nil)
	}
	for _, a := range tile.Arrows {
		over[a.At] = a.glyph()
	}
	b := block{width: max(2*box.Dx(), min(t.Columns(), runewidth.StringWidth(Escape(tile.Title))))}
	b.add(Escape(tile.Title))
	for y := box.Min.Y; y < box.Max.Y; y++ {
		line := ""
		for x := box.Min.X; x < box.Max.X; x++ {
			at, letter := image.Pt(x, y), "#"
			if x < len(tile.Squares[y]) {
				letter = Escape(tile.Squares[y][x : x+1])[:1]
			}
			mark, marked := over[at]
			if !marked {
				mark = " "
			}
			switch {
			case letter == "#" && t.Colour:
				line += t.paint("  ", nil, color.Gray{Y: 110})
			case letter == "#":
				line += "##"
			case slices.Contains(tile.Rings, at):
				line += t.paint(strings.Replace(letter, ".", "O", 1), ringColour, nil) + mark
			default:
				line += strings.Replace(letter, ".", " ", 1) + mark
			}
		}
		b.lines = append(b.lines, line+strings.Repeat(" ", b.width-2*box.Dx()))
	}
	return b
}

func (a Arrow) glyph() string {
	switch x, y := math.Abs(a.DX), math.Abs(a.DY); {
	case !(max(x, y) >= 0.2):
		return "."
	case x > y && a.DX > 0:
		return ">"
	case x > y:
		return "<"
	case a.DY > 0:
		return "v"
	}
	return "^"
}

// Figure draws f as text, with a letter for each series. It leaves out intervals.
func (t Terminal) Figure(f Figure) (string, error) {
	charts, named, err := f.charts(newPen(Font{}, ".svg"), panelWidth)
	if err != nil {
		return "", err
	}
	var keys []string
	for _, m := range named {
		keys = append(keys, t.glyph(m)+" "+Escape(m.Name))
	}
	var blocks []block
	for _, c := range charts {
		blocks = append(blocks, t.chart(c))
	}
	text := t.flow(f.Title, blocks, len(blocks))
	if len(keys) > 0 {
		text += strings.Join(keys, "   ") + "\n"
	}
	return text, nil
}

func (t Terminal) glyph(m marks) string {
	const letters = "o+x*#@%"
	return t.paint(letters[m.style%len(letters):][:1], m.colour(), nil)
}

func (t Terminal) chart(p chart) block {
	const rows, left = 12, 10
	cols := max(2, min(t.Columns()-left, 60))
	q, xAxis, yAxis := p.plot, scaling(p.XLog), scaling(p.YLog)
	cells := slices.Repeat([]string{" "}, rows*cols)
	place := func(v, low, high float64, n int) float64 { return min(max((v-low)/(high-low), 0), 1) * float64(n-1) }
	set := func(x, y float64, glyph string) { cells[(rows-1-int(y+0.5))*cols+int(x+0.5)] = glyph }
	for _, rule := range p.Rules {
		for x := 0; x < cols && finite(yAxis.place(rule)); x++ {
			set(float64(x), place(yAxis.place(rule), q.Y.Min, q.Y.Max, rows), "-")
		}
	}
	for _, s := range slices.Backward(p.marks) {
		lastX, lastY := math.NaN(), 0.0
		for i := range s.Y {
			x, y := math.NaN(), 0.0
			if at, v := s.place(i); finite(at) && finite(v) {
				x, y = place(at, q.X.Min, q.X.Max, cols), place(v, q.Y.Min, q.Y.Max, rows)
				for step := 2.0; !s.Points && !s.Bars && step < x-lastX-1; step += 2 {
					set(lastX+step, lastY+(y-lastY)*step/(x-lastX), ".")
				}
				for base := place(yAxis.place(0), q.Y.Min, q.Y.Max, rows); s.Bars && math.Abs(y-base) >= 1; base += math.Copysign(1, y-base) {
					set(x, base, t.glyph(s))
				}
				set(x, y, t.glyph(s))
			}
			lastX, lastY = x, y
		}
	}
	b := block{width: left + cols}
	b.add(Escape(strings.Trim(p.Title+": "+p.YLabel, ": ")))
	for y := range rows {
		tick := map[int]string{0: brief(yAxis.value(q.Y.Max)), rows - 1: brief(yAxis.value(q.Y.Min))}[y]
		b.lines = append(b.lines, fmt.Sprintf("%*s|", left-1, tick)+strings.Join(cells[y*cols:][:cols], ""))
	}
	first, last := brief(xAxis.value(q.X.Min)), brief(xAxis.value(q.X.Max))
	if len(p.Labels) > 0 {
		labels := shorten(p.Labels)
		first, last = labels[0], labels[len(labels)-1]
	}
	b.add(strings.Repeat(" ", left-1) + "+" + strings.Repeat("-", cols))
	b.add(strings.Repeat(" ", left) + runewidth.FillRight(first+"  "+Escape(p.XLabel)+" ", cols-runewidth.StringWidth(last)) + last)
	return b
}
