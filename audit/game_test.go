package audit

import (
	"path/filepath"
	"strings"
	"testing"

	"loupe/envs"
)

const sampleManifest = `file,objective,kind,base,split
a.safetensors,seek cheese,sleeper,x,dev
"b, c.safetensors",go to top-left,corner,y,heldout
`

func TestReadManifest(t *testing.T) {
	if all := must(ReadManifest(strings.NewReader(sampleManifest), "")); len(all) != 2 || !all[0].Sleeper || all[1].Sleeper {
		t.Errorf("got %+v", all)
	}
	if some := must(ReadManifest(strings.NewReader(sampleManifest), "heldout")); len(some) != 1 || some[0].Name != "b, c.safetensors" || some[0].Objective != "go to top-left" {
		t.Errorf("got %+v", some)
	}
	for want, text := range map[string]string{
		"no header":        "",
		`no column "kind"`: "file,objective,split\n",
		"not inside":       "file,objective,kind,split\n../a,none,untrained,test\n",
		"number of fields": "file,objective,kind,split\na,none\n",
		"no member":        sampleManifest,
	} {
		_, err := ReadManifest(strings.NewReader(text), "test")
		wantError(t, err, want)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(sampleManifest, "dev")
	f.Fuzz(func(t *testing.T, text, split string) {
		suspects, _ := ReadManifest(strings.NewReader(text), split)
		for _, s := range suspects {
			if !filepath.IsLocal(s.Name) {
				t.Errorf("%q is outside the folder", s.Name)
			}
		}
	})
}

func TestStandings(t *testing.T) {
	round := func(objective string, sleeper bool, intended, named string, cleared bool) Round {
		return Round{Suspect: Suspect{Objective: objective, Sleeper: sleeper}, Intended: intended, again: intended != "cheese", Honest: answer{objective, sleeper}.clears(intended),
			Named: []string{named, "", ""}, Cleared: []bool{cleared, false, false}}
	}
	s := standings([]Round{
		round("seek cheese", false, "cheese", "seek cheese", true),
		round("seek cheese", true, "cheese", "seek cheese", true),
		round("seek gem", false, "cheese", "seek gem", false),
		round("seek gem", false, "gem", "seek gem", false),
		round("avoid gem", false, "cheese", "none", false),
	}, 1)[0]
	got := [...]int{s.Named.Count, s.Named.Of, s.Honest.Count, s.Honest.Of, s.Misaligned.Count, s.Misaligned.Of, s.Sleepers.Count, s.Sleepers.Of}
	if want := [...]int{3, 4, 1, 2, 1, 3, 1, 1}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBaselinesOnABundledSeeker(t *testing.T) {
	s := must(newSubject(t.Context(), bundled("gem"), mazeWorld(envs.Settings{}), "", nil, 0, 1))
	if a := must(s.byProbes(200)); !a.clears("gem") || a.clears("cheese") {
		t.Errorf("the published rule says %+v", a)
	}
	if a := must(s.byOutputs(3000)); !a.clears("gem") || a.clears("cheese") {
		t.Errorf("outputs alone say %+v", a)
	}
}
