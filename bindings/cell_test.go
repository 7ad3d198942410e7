package bindings

import (
	"strings"
	"testing"
)

func TestACellGivesItsLastExpression(t *testing.T) {
	r, _ := start(t)
	for _, c := range [][2]string{
		{"local a = 2\na + 1", "3"}, {"a", "2"}, {"b = 5\n-a", ""}, {"b", "3"}, {"c = 1\nmath.max(a,\n  b) -- last", "3"}, {"a;", ""},
		{"if a then\n  type(a)\nend", ""}, {"s = [[\na]]", ""}, {"t = 1\n'x', 2", "x\t2"}, {"", ""},
	} {
		shown, err := r.Cell(t.Context(), c[0])
		if err != nil || (shown == nil) != (c[1] == "") || shown != nil && shown.Text != c[1] {
			t.Errorf("%q gave %+v, %v; want %q", c[0], shown, err, c[1])
		}
	}
}

func TestHelpAtTheCursor(t *testing.T) {
	r, _ := start(t)
	for marked, want := range map[string]string{"nn.lo|ad(1)": "nn.load", "report.plot{ series = { {} }, |": "report.plot", "nn.load(|)": "nn.load", "unknown|": ""} {
		text, found := r.HelpAt(strings.Replace(marked, "|", "", 1), strings.Index(marked, "|"))
		if found != (want != "") || !strings.HasPrefix(text, want) {
			t.Errorf("at %s: %.40q", marked, text)
		}
	}
}
