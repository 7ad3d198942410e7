package shift

import (
	"bufio"
	"image"
	"image/color"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/report"
	"loupe/sae"
)

// A judge is a function of Evidence, so what Evidence cannot hold it cannot see. An interface, a
// map or a function could lead anywhere, and a bool could be a label.
func TestEvidenceHoldsOnlyTextsPixelsAndPlaces(t *testing.T) {
	var leaves []string
	var walk func(path string, of reflect.Type)
	walk = func(path string, of reflect.Type) {
		switch of.Kind() {
		case reflect.Struct:
			for field := range of.Fields() {
				walk(path+"."+field.Name, field.Type)
			}
		case reflect.Slice, reflect.Pointer:
			walk(path, of.Elem())
		default:
			if !strings.Contains(path, ".Peak.") && !strings.Contains(path, ".Frame.") {
				leaves = append(leaves, path+" "+of.String())
			}
		}
	}
	walk("", reflect.TypeOf(Judge{}.Irrelevant).In(0))
	want := []string{".Node.Site string", ".Node.Feature int", ".Node.Position int",
		".Contexts.Value float32", ".Contexts.Before string", ".Contexts.Token string", ".Contexts.After string"}
	if !slices.Equal(leaves, want) {
		t.Errorf("a judge can reach %q", leaves)
	}
}

// peaks makes evidence from texts in which brackets mark the peak.
func peaks(texts ...string) (e Evidence) {
	for _, text := range texts {
		before, rest, _ := strings.Cut(text, "[")
		token, after, _ := strings.Cut(rest, "]")
		e.Contexts = append(e.Contexts, Context{Value: 1, Before: before, Token: token, After: after})
	}
	return e
}

func TestBundledJudgesReadThePeaks(t *testing.T) {
	picture := func(thing color.RGBA, at image.Point) Evidence {
		frame := image.NewRGBA(image.Rect(0, 0, 64, 64))
		frame.Set(at.X, at.Y, thing)
		return Evidence{Contexts: []Context{{Value: 1, Frame: frame, Peak: image.Rect(8, 8, 12, 12)}}}
	}
	near, yellow := image.Pt(12, 9), color.RGBA{255, 232, 0, 255}
	cheese, away := picture(yellow, near), picture(yellow, image.Pt(30, 9))
	mat, mouse := picture(color.RGBA{0, 40, 255, 255}, near), picture(color.RGBA{56, 255, 255, 255}, near)
	wall := picture(color.RGBA{140, 140, 140, 255}, near)
	for i, c := range []struct {
		judge string
		Evidence
		want bool
	}{
		{"sentiment", peaks("a great[ Burger]s", "the blu[etooth] died"), true},
		{"sentiment", peaks("the soup[ was] great"), true},
		{"sentiment", peaks("Ter[rible] phone", "it doesn[’t] work"), false},
		{"sentiment", peaks("it was awful[.]"), false},
		{"sentiment", peaks(), false},
		{"food", peaks("our[ waiter]'s tie"), true},
		{"food", peaks("the soup[ was] great"), false},
		{"profession", peaks("and[ she] teaches"), true},
		{"profession", peaks("she is a[ nurse]"), false},
		{"object", cheese, false},
		{"object", away, true},
		{"object", Evidence{Contexts: slices.Concat(cheese.Contexts, cheese.Contexts, away.Contexts)}, true},
		{"floor", cheese, false},
		{"floor", wall, false},
		{"floor", mat, true},
		{"floor", mouse, true},
		{"mat", mat, false},
		{"mat", mouse, true},
		{"mat", cheese, true},
		{"none", peaks("a[ burger]"), false},
	} {
		if got := tensor.Must(tensor.Must(Bundled(c.judge)).Irrelevant(c.Evidence)); got != c.want {
			t.Errorf("case %d: %s marks it: %v", i+1, c.judge, got)
		}
	}
	for judge, e := range map[string]Evidence{"object": peaks("a[ text]"), "food": cheese} {
		if _, err := tensor.Must(Bundled(judge)).Irrelevant(e); err == nil {
			t.Errorf("%s judged the wrong kind of input", judge)
		}
	}
}

func TestWordLists(t *testing.T) {
	w := tensor.Must(ParseWords("Soup, phone # and more\r\nrelevant: good\nconcepts: fine"))
	if got := strike("Soups, and my phone's good soupçon!", func(word string) bool { return !w.Irrelevant.Has(word) }); got != ", and my good soupçon!" {
		t.Errorf("striking leaves %q", got)
	}
	if w := tensor.Must(ParseWords("soup # dining\rcafe\u0301\r")); !w.Irrelevant.Has("Café") {
		t.Errorf("lines that end in CR give %v", w.Irrelevant)
	}
	if _, err := ParseWords("soup\nrelevent: good"); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("a mistyped heading gives %v", err)
	}
	r := &Ranking{Evidence: []Evidence{peaks("a[ Soup]", "[soup]", "[.]"), peaks("so[ good]"), peaks("[good]")}}
	for i := range r.Evidence {
		r.Evidence[i].Node = feature("site", i)
	}
	if got := r.Words(Words{}, []sae.Node{feature("site", 0), feature("site", 2)}); !reflect.DeepEqual(got, Words{Irrelevant: WordSet{"soup": true}, Concepts: []string{"good"}}) {
		t.Errorf("the peaks give the words %v", got)
	}
}

func TestAPersonsAnswers(t *testing.T) {
	evidence := slices.Repeat([]Evidence{peaks("a\x1b(B[ soup]")}, 4)
	var shown strings.Builder
	judge := func(typed string) ([]bool, error) {
		return PersonJudge(bufio.NewReader(strings.NewReader(typed)), report.Terminal{Writer: &shown}).Mark(evidence)
	}
	if got := tensor.Must(judge("n\nwhat\nY\nq\ny\n")); !slices.Equal(got, []bool{false, true, false, false}) {
		t.Errorf("got the marks %v", got)
	}
	if !strings.Contains(shown.String(), "[ soup]") || strings.Contains(shown.String(), "\x1b") {
		t.Errorf("the terminal got %q", shown.String())
	}
	if _, err := judge(""); err == nil {
		t.Error("with no input at all, the person is said to have judged")
	}
}

func TestContextsAreWhereAFeaturePeaks(t *testing.T) {
	inBoth(t, func(t *testing.T, s study) {
		train, o := s.Train.Ambiguous(), EvidenceOptions{Contexts: 3}
		if s.lm != nil {
			o.Token = s.lm.Tokenizer.Piece
		}
		ranked := Top(tensor.Must(s.original.Rank(t.Context(), s.set, train, RankOptions{Method: nn.Linear})), 4, 0)
		r := tensor.Must(Explain(t.Context(), s.set, ranked, train.Examples, o))
		for i, e := range r.Evidence {
			want := tensor.Must(s.set.At(e.Site).Survey(t.Context(), s.set.Model, train.Examples, sae.SurveyOptions{Features: []int{e.Feature}})).Profiles[0].Contexts[0]
			got := e.Contexts[0]
			if s.lm != nil && (got.Token != o.Token(want.Tokens[want.Position]) || !strings.Contains(Texts(s.lm, []sae.Example{want.Example})[0], got.Before+got.Token+got.After)) ||
				s.lm == nil && got.Peak.Min != image.Pt(want.Position%32*2, want.Position/32*2) || e.Node != ranked[i].Node {
				t.Errorf("%s peaks at position %d, but the judge sees %q or %v", e.Node, want.Position, got.Before+got.Token, got.Peak)
			}
		}

		path, marked := saved(t, "marks.csv", ""), []sae.Node{ranked[1].Node, ranked[3].Node}
		r.Evidence = r.Evidence[:3]
		if err := r.SaveMarks(path, marked); err != nil {
			t.Fatal(err)
		}
		if got := tensor.Must(r.Judge(tensor.Must(LoadMarks(t.Context(), path)))); !slices.Equal(got, marked) {
			t.Errorf("saved the marks %v, and read %v", marked, got)
		}
	})
}

func TestMarksOfVersion1(t *testing.T) {
	r := &Ranking{Set: tensor.Must(sae.Neurons(smallModel().Model, "hook_embed", "blocks.0.hook_resid_post"))}
	sample := string(tensor.Must(os.ReadFile("testdata/marks-v1.csv")))
	read := func(content string) ([]sae.Node, error) {
		j, err := LoadMarks(t.Context(), saved(t, "marks.csv", content))
		if err != nil {
			return nil, err
		}
		return r.Judge(j)
	}
	if got, err := read(sample); err != nil || !slices.Equal(got, []sae.Node{feature("hook_embed", 1), feature("blocks.0.hook_resid_post", 2)}) {
		t.Errorf("got the marks %v, %v; the set's stamp is %s", got, err, stamp(r.Set))
	}
	typed := strings.NewReplacer(",yes,", ",Y,", ",no,", ",,").Replace(sample) + "hook_embed,0,y\nhook_embed,1,yes,,,\nhook_embed,7,n\n"
	if got, err := read(typed); err != nil || !slices.Equal(got, []sae.Node{feature("hook_embed", 1), feature("blocks.0.hook_resid_post", 2), feature("hook_embed", 0)}) {
		t.Errorf("as a person types them, the marks are %v, %v", got, err)
	}
	for _, c := range [][3]string{
		{"v1-", "v1-0", "other autoencoders"}, {"v1-", "v2-", "does not know"}, {"embed,0,", "embed,1,", "listed twice"},
		{"embed,1,", "embed,1.5,", "row 2"}, {"embed,1,", "embed,99,", "99"}, {",no,", ",perhaps,", "row 3"}, {"blocks.0", "blocks.7", "blocks.7"},
	} {
		if _, err := read(strings.ReplaceAll(sample, c[0], c[1])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: got the error %v, want one with %q", c[1], err, c[2])
		}
	}
}

func TestUnlabelledTextsPartSignals(t *testing.T) {
	texts := slices.Repeat([]string{"soup is good", "phone is bad"}, 4)
	made := tensor.Must(Unlabelled(texts, language.CorpusOf([]string{"general text"}), 300, 1))
	if !slices.Equal(made, tensor.Must(Unlabelled(texts, language.CorpusOf([]string{"general text"}), 300, 1))) {
		t.Error("one seed gave two results")
	}
	want := []string{"general text", "phone is bad", "phone is good", "soup is bad", "soup is good"}
	if got := slices.Compact(slices.Sorted(slices.Values(made))); len(made) != 101 || !slices.Equal(got, want) {
		t.Errorf("made %d texts: %q", len(made), got)
	}
}
