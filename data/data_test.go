package data

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"loupe/nn/hub"
)

func write(t testing.TB, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

const clean = `text,mood,stars,seen
A fine phone,good,5,"[true, false]"
"Cold soup; ""awful"", too",bad,1,[false]
"Très bon
merci",good,4.5,"[true, true]"
`

func TestEveryWayOfSavingGivesTheSameTable(t *testing.T) {
	sheet := "Reviews, March;;;;\r\n;;;;\r\n Text ;MOOD;Stars;Seen;\r\nA fine phone;Good;5,0;[ True False];\r\n;;;;\r\n\r\n" +
		"\"Cold soup; \"\"awful\"\", too\"; BAD ;1;FALSE;\r\n\"Très bon\r\nmerci\";good;4,5;[True, True];\r\n;;;;\r\n"
	objects := []string{
		`{"text": "A fine phone", "mood": "good", "stars": 5, "seen": [true, false]}`,
		`{"Mood": "Bad", "text": "Cold soup; \"awful\", too", "stars": 1.0, "seen": [0], "more": null}`,
		`{"text": "Tr\u00e8s bon\nmerci", "mood": "good", "stars": 4.5, "seen": [1, 1]}`,
	}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprint(zipper, clean)
	zipper.Close()
	for name, text := range map[string]string{
		"clean.csv":   clean,
		"sheet.CSV":   "\uFEFF" + sheet,
		"hint.csv":    "sep=;\n" + sheet,
		"mac.csv":     strings.ReplaceAll(clean, "\n", "\r"),
		"index.csv":   ",text,mood,stars,seen\n0,A fine phone,good,5,[1 0]\n1,\"Cold soup; \"\"awful\"\", too\",bad,1,no\n2,\"Très bon\nmerci\",good,4.5,[1 1]",
		"unicode.txt": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.NewReplacer("soup;", "soup;", ";", "\t").Replace(sheet))),
		"a.csv.gz":    zipped.String(),
		"lines.jsonl": "\uFEFF" + strings.Join(objects, "\r\n\r\n"),
		"array.json":  "[\n" + strings.Join(objects, ",\n") + "\n]\n",
		"a.parquet":   string(must(os.ReadFile("testdata/reviews.parquet"))),
	} {
		for _, columns := range [][]string{nil, {"text"}, {"text", "mood"}} {
			table, err := Read(t.Context(), write(t, t.TempDir(), name, text), Options{Columns: columns})
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			ids, names, err := table.Labels("mood")
			got := []any{must(table.Texts("text")), ids, names, err, must(table.Numbers("stars")), must(table.Flags("seen"))}
			want := []any{[]string{"A fine phone", `Cold soup; "awful", too`, "Très bon\nmerci"}, []int{1, 0, 1}, []string{"bad", "good"}, nil,
				[]float64{5, 1, 4.5}, [][]bool{{true, false}, {false}, {true, true}}}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s, needing %q: %#v", name, columns, got)
			}
			if notes := strings.Join(table.Notes, "\n"); name == "sheet.CSV" && (!strings.Contains(notes, "header is row 3") || !strings.Contains(notes, "over: 2")) {
				t.Errorf("the notes are %q", notes)
			}
		}
	}
}

func TestBadFilesNameTheRowAndTheCause(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a.csv", "text,label\n\"two\nlines\",1\n\nfine,\n", `row 4: "label" is empty`},
		{"a.csv", "text,label\nfine\n", `row 2: "label" is empty`},
		{"a.csv", "text,label\ngood, cheap,1\n", "row 2: it has 3 cells, and the header in row 1 has 2"},
		{"a.csv", "text,label\nfine,1\n\"open,1\nnext,0\n", "row 3: it has a stray quote"},
		{"a.csv", "text,label\nfine,1\nText,Label\n", "row 3: it repeats the header"},
		{"a.csv", "text,label\nfine,caf\xe9\n", `row 2: "label" is not text in UTF-8`},
		{"a.csv", "text;lable\nfine;1\n", `no column "label"; did you mean "lable"?`},
		{"a.csv", "text,label,Label\nfine,1,0\n", `2 columns named "label"`},
		{"a.csv", "text,label\n", "no rows"},
		{"a.csv", "", "no rows"},
		{"a.tsv", "text\tlabel\n\"open\t1\nclose\"\t0\n", "row 2: a quote here closes on a later line"},
		{"a.xlsx", "PK\x03\x04\x14\x00", "save it as CSV"},
		{"a.jsonl", "{\"text\": \"a\", \"label\": 1}\n\n{\"text\": \"b\"}\n", `row 3: "label" is empty`},
		{"a.jsonl", "{\"text\": \"a\", \"label\": 1}\n{\"text\": \n", "row 2: it is not JSON"},
		{"a.jsonl", "{\"text\": \"a\", \"label\": 1}\n7\n", "row 2: it is not a JSON object"},
		{"a.jsonl", "{\"text\": \"a\", \"label\": 1}}\n{}", "row 1: it is not JSON"},
		{"a.jsonl", "{\"text\": \"a\", \"label\": \"caf\xe9\"}", "not text in UTF-8"},
		{"a.json", `[{"text": "a", "label": 1}`, "is not JSON"},
		{"a.parquet", "PAR1 cut short", "not a whole Parquet file"},
	} {
		table, err := Read(t.Context(), write(t, t.TempDir(), c.name, c.text), Options{Columns: []string{"text", "label"}})
		if err == nil {
			_, _, err = table.Labels("label")
		}
		wantError(t, err, c.want)
	}
	table := must(Read(t.Context(), "testdata/reviews.parquet", Options{}))
	for name, want := range map[string][]string{
		"holes": {"1", "", ""}, "none": {"", "", `["true"]`}, "gaps": {`["true","null","false"]`, `["true"]`, `["false"]`},
		"price": {"4.50", "-0.25", ""}, "wide": {"4.50", "-0.25", ""}, "id": {"0", "7", "4000000000"}, "half": {"0.5", "-2", ""},
	} {
		if got := must(table.Blank("").Texts(name)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func TestTabsWithoutQuotingKeepTheirQuotes(t *testing.T) {
	table := must(Read(t.Context(), write(t, t.TempDir(), "a.tsv", "text\tlabel\n\"Great\" phone\t1\na 5\" screen\t0\n"), Options{}))
	if got := must(table.Texts("text")); !reflect.DeepEqual(got, []string{`"Great" phone`, `a 5" screen`}) {
		t.Errorf("%q", got)
	}
}

func TestRandomSheetsLoseNoRow(t *testing.T) {
	rng, folder := rand.New(rand.NewPCG(1, 1)), t.TempDir()
	pieces := []string{"a", " ", ",", ";", "\t", "|", `"`, "\n", "é", "text"}
	for range 500 {
		var file strings.Builder
		w := csv.NewWriter(&file)
		w.Comma, w.UseCRLF = rune(separators[rng.IntN(len(separators))]), rng.IntN(2) == 0
		rows, want := [][]string{{"A title", ""}, {"text", "label"}}[rng.IntN(2):], []string{}
		for range 1 + rng.IntN(4) {
			text := "x"
			for range rng.IntN(6) {
				text += pieces[rng.IntN(len(pieces))]
			}
			rows, want = append(rows, [][]string{{"", ""}, {text, "1"}}[rng.IntN(2):]...), append(want, text)
		}
		if err := w.WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		table, err := Read(t.Context(), write(t, folder, "a.csv", file.String()), Options{Columns: []string{"text", "label"}})
		if err != nil && strings.Contains(err.Error(), "one cell or several rows") {
			continue
		} else if err != nil || !reflect.DeepEqual(must(table.Texts("text")), want) {
			t.Fatalf("%q gave %v, %v", file.String(), table, err)
		}
	}
}

func TestDamagedParquetIsAnErrorOrATable(t *testing.T) {
	whole, rng, folder := must(os.ReadFile("testdata/reviews.parquet")), rand.New(rand.NewPCG(2, 2)), t.TempDir()
	refused := 0
	for range 300 {
		damaged := bytes.Clone(whole)
		damaged[rng.IntN(len(damaged))] = byte(rng.Uint32())
		if table, err := Read(t.Context(), write(t, folder, "a.parquet", string(damaged)), Options{}); err != nil {
			refused++
		} else if table.Len() != 3 {
			t.Fatalf("%d rows", table.Len())
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestLabelsSortByValueAndSelectRows(t *testing.T) {
	table := must(Read(t.Context(), write(t, t.TempDir(), "a.csv", "id;job\na;21\nb;3.0\nc;Other\nd;21,0\n"), Options{}))
	if ids, names, _ := table.Labels("job"); !reflect.DeepEqual([]any{ids, names}, []any{[]int{1, 0, 2, 1}, []string{"3", "21", "other"}}) {
		t.Error(ids, names)
	}
	kept := must(table.Where("job", "21", "OTHER"))
	if got := must(kept.Texts("id")); !reflect.DeepEqual(got, []string{"a", "c", "d"}) || !strings.HasSuffix(kept.Place(1), "row 4") {
		t.Error(got, kept.Place(1))
	}
	_, err := table.Where("job", "22")
	wantError(t, err, `has "22" under "job"`)
}

func TestFoldersAndDataSetsGiveSplits(t *testing.T) {
	files := map[string]string{
		"README.md": "a card", "dataset_infos.json": "{}", "en/.hidden.csv": "no",
		"en/train-00000-of-00002.csv": "text\na\n", "en/train-00001-of-00002.csv": "TEXT\nb\n", "en/dev/0.csv": "text\nc\n",
		"en/extra-00000-of-00001.csv": "text\nd\n", "en/train.tsv": "text\na\n", "fr/test.csv": "text\ne\n",
	}
	folder, commit := t.TempDir(), strings.Repeat("ab", 20)
	var siblings []string
	for name, text := range files {
		write(t, folder, name, text)
		siblings = append(siblings, fmt.Sprintf(`{"rfilename": %q}`, name))
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/datasets/a/b/revision/main" {
			fmt.Fprintf(w, `{"sha": %q, "siblings": [%s]}`, commit, strings.Join(siblings, ","))
			return
		}
		name := strings.TrimPrefix(r.URL.Path, "/datasets/a/b/resolve/main/")
		w.Header().Set("X-Repo-Commit", commit)
		w.Header().Set("Etag", strings.ReplaceAll(name, "/", "-"))
		http.ServeFile(w, r, filepath.Join(folder, name))
	}))
	defer server.Close()
	settings := map[string]string{"HF_ENDPOINT": server.URL, "HF_HOME": t.TempDir()}
	o := Options{Columns: []string{"text", "split"}, Hub: hub.New(func(name string) string { return settings[name] })}
	for _, source := range []string{folder, "a/b"} {
		_, err := Read(t.Context(), source, o)
		wantError(t, err, "2 subsets; name one")
		table := must(Read(t.Context(), source+"/en", o))
		got := fmt.Sprint(must(table.Texts("text")), must(table.Texts("split")), len(table.Notes))
		if got != "[c d a b] [validation extra train train] 1" {
			t.Errorf("%s: %s", source, got)
		}
		if one := must(Read(t.Context(), source+"/fr/test.csv", Options{Hub: o.Hub})); one.Len() != 1 {
			t.Errorf("%s: %d rows", source, one.Len())
		}
	}
	settings["HF_HUB_OFFLINE"] = "1"
	offline, repo := Options{Hub: hub.New(func(name string) string { return settings[name] })}, filepath.Join(settings["HF_HOME"], "hub", "datasets--a--b")
	for _, c := range [][2]string{{"nothing", "<nil>"}, {"snapshots/" + commit + "/en/dev", "cannot download en/dev/0.csv of a/b"}, {"trees", "only some of its files"}} {
		if err := os.RemoveAll(filepath.Join(repo, c[0])); err != nil {
			t.Fatal(err)
		} else if _, err := Read(t.Context(), "a/b/en", offline); !strings.Contains(fmt.Sprint(err), c[1]) {
			t.Errorf("offline and without %s, got %v", c[0], err)
		}
	}
	_, err := Read(t.Context(), "a/reviews.csv", o)
	wantError(t, err, "no file or folder")
	write(t, folder, "fr/holdout.csv", "text\nf\n")
	_, err = Read(t.Context(), folder+"/fr", o)
	wantError(t, err, "holdout.csv does not")
}
