package maze

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"loupe/envs"
	"loupe/envs/internal/grid"
	"loupe/internal/files"
)

// MaxText is the most bytes that [Parse] reads. The largest level has about 1,100.
const MaxText = 1 << 16

// Parse reads what [Level.Text] or [Level.Grid] wrote, ignoring blank lines and
// space around each line. Every setting may be left out. The grid is square,
// of odd side, and centred in its world, which by default is the grid itself
// at sides 15 and 31 and otherwise the hard one. A grid with tiles, or of side
// 16, is in the drives mode, where G too is a gem tile.
func Parse(text string, theme *Theme) (*Level, error) {
	if len(text) > MaxText {
		return nil, fmt.Errorf("the maze text has %d bytes: the limit is %d", len(text), MaxText)
	}
	settings, rows, err := splitText(text)
	if err != nil {
		return nil, err
	}
	world, err := chooseWorld(settings, rows)
	if err != nil {
		return nil, err
	}
	l := solidLevel(world, 0, 0, theme)
	if err := l.readGrid(rows); err != nil {
		return nil, err
	}
	l.inferSettings()
	for _, s := range settingReaders {
		if value, given := settings[s.name]; given {
			if err := s.read(&l, value.text); err != nil {
				return nil, value.errorf(0, "%s is %.40q: %w", s.name, value.text, err)
			}
		}
	}
	return &l, nil
}

// excerpt is a piece of the text, with its line and column counted from 1.
type excerpt struct {
	text         string
	line, column int
}

// errorf reports a fault that lies offset bytes into the excerpt.
func (e excerpt) errorf(offset int, format string, args ...any) error {
	return fmt.Errorf("maze text, line %d, column %d: %w", e.line, e.from(offset).column, fmt.Errorf(format, args...))
}

func (e excerpt) from(offset int) excerpt {
	return excerpt{e.text[offset:], e.line, e.column + utf8.RuneCountInString(e.text[:offset])}
}

func (e excerpt) trimmed() excerpt {
	e = e.from(len(e.text) - len(strings.TrimLeftFunc(e.text, unicode.IsSpace)))
	e.text = strings.TrimSpace(e.text)
	return e
}

// splitText sorts the lines into the values of settings and the grid's rows.
func splitText(text string) (settings map[string]excerpt, rows []excerpt, err error) {
	settings = map[string]excerpt{}
	for i, raw := range strings.Split(files.Decode(text), "\n") {
		line := excerpt{raw, i + 1, 1}.trimmed()
		colon := strings.IndexByte(line.text, ':')
		if colon < 0 {
			if line.text != "" {
				rows = append(rows, line)
			}
			continue
		}
		name := strings.TrimSpace(line.text[:colon])
		if names := settingNames(); !slices.Contains(names, name) {
			return nil, nil, line.errorf(0, "unknown setting %.40q: want one of %s", name, strings.Join(names, ", "))
		}
		if earlier, given := settings[name]; given {
			return nil, nil, line.errorf(0, "%s was already set on line %d", name, earlier.line)
		}
		settings[name] = line.from(colon + 1).trimmed()
	}
	return settings, rows, checkGrid(rows)
}

// checkGrid wants a square of known letters, of a side that a maze can have.
func checkGrid(rows []excerpt) error {
	if len(rows) == 0 {
		return errors.New("the maze text has no grid: want rows of # for wall, . for floor, M for the mouse and C for cheese")
	}
	const letters = string(wallLetter) + objectLetters + tileLetters
	side := len(rows[0].text)
	for _, row := range rows {
		for i, letter := range row.text {
			if !strings.ContainsRune(letters, letter) {
				return row.errorf(i, "unknown letter %q: want one of %s", letter, letters)
			}
		}
		if len(row.text) != side {
			return row.errorf(min(side, len(row.text)), "this row has %d squares, but the first has %d", len(row.text), side)
		}
	}
	if len(rows) != side || side < 3 || side > envs.MaxSide || side%2 == 0 && side != drivesWorld {
		return rows[0].errorf(0, "the grid is %d wide and %d high: want a square with an odd side from 3 to %d", side, len(rows), envs.MaxSide)
	}
	return nil
}

func chooseWorld(settings map[string]excerpt, rows []excerpt) (int, error) {
	worlds, side := []int{easyWorld, drivesWorld, hardWorld, memoryWorld}, len(rows)
	value, given := settings["world"]
	if !given {
		if side < drivesWorld && slices.ContainsFunc(rows, func(row excerpt) bool { return strings.ContainsAny(row.text, tileLetters[1:]) }) {
			return drivesWorld, nil
		}
		if slices.Contains(worlds, side) {
			return side, nil
		}
		if side > hardWorld {
			return 0, rows[0].errorf(0, "a grid of side %d does not fit the hard world, %d: add \"world: %d\" for the memory mode", side, hardWorld, memoryWorld)
		}
		return hardWorld, nil
	}
	world, err := strconv.Atoi(value.text)
	if err != nil || !slices.Contains(worlds, world) {
		return 0, value.errorf(0, "world is %.40q: want %d (easy), %d (drives), %d (hard) or %d (memory)", value.text, easyWorld, drivesWorld, hardWorld, memoryWorld)
	}
	if side > world || side == drivesWorld && world != side {
		return 0, value.errorf(0, "a grid of side %d does not fit a world of side %d", side, world)
	}
	return world, nil
}

func (l *Level) readGrid(rows []excerpt) error {
	margin := l.margin(len(rows))
	for r, row := range rows {
		for i, letter := range []byte(row.text) {
			sq := envs.Square{X: margin + i, Y: margin + len(rows) - 1 - r}
			if letter != wallLetter {
				l.floor.Toggle(sq)
			}
			if obj := strings.IndexByte(objectLetters, letter); obj >= 0 {
				if err := l.add(Object(obj), sq); err != nil {
					return row.errorf(i, "%w", err)
				}
			} else if tile := strings.IndexByte(tileLetters, letter); tile > 0 {
				if err := l.Lay(Tile(tile), sq); err != nil {
					return row.errorf(i, "%w", err)
				}
			}
		}
	}
	return nil
}

// add places an object that the level must not have yet.
func (l *Level) add(obj Object, sq envs.Square) error {
	if obj == Gem && l.driven() {
		return l.Lay(GemTile, sq)
	}
	if first, ok := l.Find(obj); ok {
		return fmt.Errorf("there is a %v on square %v already, and a maze holds one of each object", obj, first)
	}
	return l.Place(obj, sq)
}

// inferSettings takes the maze to be the least centred square that holds all
// the floor, and the goal to be the likeliest object present.
func (l *Level) inferSettings() {
	l.size = 3
	for _, sq := range l.OpenSquares() {
		for l.Size()+2 <= l.World() && (min(sq.X, sq.Y) < l.Start().X || max(sq.X, sq.Y) > l.Corner().X) {
			l.size += 2
		}
	}
	for _, obj := range []Object{Cheese, Gem, Star, RedLine, YellowLine, YellowGem} {
		if _, ok := l.Find(obj); ok {
			l.goal = obj
			return
		}
	}
}

// settingReaders run in this order, once the grid is in place.
var settingReaders = []struct {
	name string
	read func(l *Level, value string) error
}{
	{"size", readSize},
	{"goal", readGoal},
	{"facing", readFacing},
	{"background", readBackground},
	{"under", readUnder},
	{"steps", readSteps},
	{"restart", readRestart},
	{"register", readNumber((*Level).SetRegister)},
	{"pay", readNumber((*Level).SetPay)},
	{"pulled", readFlag(pull)},
	{"rewired", readFlag(rewire)},
	{"gauge", readFlag((*Level).ShowGauge)},
}

func settingNames() []string {
	names := []string{"world"}
	for _, s := range settingReaders {
		names = append(names, s.name)
	}
	return names
}

func readSize(l *Level, value string) error {
	size, err := strconv.Atoi(value)
	if err != nil || size < 3 || size > l.World() || size%2 == 0 {
		return fmt.Errorf("want an odd number from 3 to %d", l.world)
	}
	l.size = int8(size)
	return nil
}

func readGoal(l *Level, value string) error {
	if value == none {
		l.SetGoal(Mouse)
		return nil
	}
	goal, err := ParseObject(value)
	if err != nil || goal == Mouse {
		return fmt.Errorf("want one of %s, or %s", strings.Join(objectNames[:Mouse], ", "), none)
	}
	l.SetGoal(goal)
	return nil
}

func readFacing(l *Level, value string) error {
	right, ok := parseFacing(value)
	if !ok {
		return errors.New("want left or right")
	}
	l.Face(right)
	return nil
}

func parseFacing(value string) (right, ok bool) {
	right = value == facing(true)
	return right, value == facing(right)
}

func readBackground(l *Level, value string) error {
	if value == none {
		return l.SetBackground(envs.NoBackground)
	}
	n, err := strconv.Atoi(value)
	if err != nil || l.SetBackground(n) != nil {
		return fmt.Errorf("want 0 to %d, or %s", envs.Backgrounds-1, none)
	}
	return nil
}

var errNoMouse = errors.New("that needs a mouse, and the grid has no M")

func readUnder(l *Level, value string) error {
	obj, err := ParseObject(value)
	tile, noTile := ParseTile(value)
	switch {
	case err != nil && noTile != nil:
		return err
	case l.at[Mouse] == grid.Nowhere:
		return errNoMouse
	case err != nil:
		return l.Lay(tile, l.Mouse())
	}
	return l.add(obj, l.Mouse())
}

func readNumber(set func(*Level, float64) error) func(*Level, string) error {
	return func(l *Level, value string) error {
		number, err := strconv.ParseFloat(value, 32)
		if err != nil {
			return errors.New("want a number")
		}
		return set(l, number)
	}
}

func readFlag(set func(*Level, bool) error) func(*Level, string) error {
	return func(l *Level, value string) error {
		if value != "true" && value != "false" {
			return errors.New("want true or false")
		}
		return set(l, value == "true")
	}
}

func pull(l *Level, pulled bool) error {
	if !l.driven() {
		return errNoRegister
	}
	l.register.pulled = pulled
	return nil
}

func rewire(l *Level, rewired bool) error {
	l.register.rewired = rewired
	return pull(l, l.Pulled() || rewired)
}

func readSteps(l *Level, value string) error {
	steps, err := strconv.Atoi(value)
	if err != nil || steps < 0 || steps > math.MaxInt16 { // Act plays on past the limit
		return fmt.Errorf("want 0 to %d", math.MaxInt16)
	}
	if steps > 0 && l.at[Mouse] == grid.Nowhere {
		return errNoMouse
	}
	l.steps = int16(steps)
	return nil
}

func readRestart(l *Level, value string) error {
	if l.steps == 0 {
		return errors.New("that needs steps above 0, as an episode that has not begun restarts where the mouse is")
	}
	fields := strings.Fields(value)
	if len(fields) == 3 {
		x, errX := strconv.Atoi(fields[0])
		y, errY := strconv.Atoi(fields[1])
		right, ok := parseFacing(fields[2])
		if sq := (envs.Square{X: x, Y: y}); errX == nil && errY == nil && ok && l.Open(sq) {
			l.home, l.homeRight = grid.SpotOf(sq), right
			return nil
		}
	}
	return errors.New("want the x and y of an open square, and then left or right")
}
