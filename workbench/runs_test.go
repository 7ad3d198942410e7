package workbench

import (
	"encoding/csv"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"loupe/internal/browser"
	"loupe/internal/runs"
)

const experiment = `-- Weighs a file.
local p = params{ data = { "data.txt", "a file" }, seed = { 7, "for the mazes" }, save = { "", "an output", writes = true } }
local text = assert(io.open(p.data)):read("*a")
local value = nn.load("cheese"):run(envs.mazes{ n = 2, seed = p.seed }).value:sum()
report.table{ title = "Sizes", columns = { "name", "bytes" }, rows = { { p.data, { value = #text, low = 0, high = 1 / 3 } } } }
local path = p.save ~= "" and p.save or report.path("copy.txt")
io.open(path, "w"):write(text)
metric("size", #text); metric("value", value); metric("path", path)
check("small", #text < 5)
`

func record(t *testing.T, folder string) *runs.Record {
	t.Helper()
	r, err := runs.Open(folder)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func expect(t *testing.T, status int, args ...string) result {
	t.Helper()
	got := loupe("", args...)
	if got.status != status {
		t.Fatalf("loupe %q: want status %d, got %+v", args, status, got)
	}
	return got
}

func TestARunLeavesItsRecord(t *testing.T) {
	inEmptyFolder(t, map[string]string{"s.lua": experiment, "data.txt": "abc"})
	expect(t, 0, "s.lua", "seed=9")
	expect(t, 0, "s.lua", "seed=9")
	folders, _ := filepath.Glob("runs/s-*")
	if len(folders) != 2 {
		t.Fatalf("two runs left %q", folders)
	}
	const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" // FIPS 180's example
	r := record(t, folders[0])
	if len(r.Inputs) != 2 || r.Inputs[0] != (runs.File{Path: "data.txt", SHA256: abc, Bytes: 3}) || !r.Inputs[1].Bundled ||
		!slices.Equal(r.Outputs, []runs.File{{Path: "copy.txt", SHA256: abc, Bytes: 3}}) || !slices.Equal(r.Seeds["envs.mazes"], []int{9}) ||
		r.Script.Source != experiment || r.Device != "cpu" || r.Loupe != version() || r.Trusted || flatten(r.Params).get("seed") != 9.0 {
		t.Errorf("the record is %+v", r)
	}
	if got := contents(t, filepath.Join(folders[0], "table-1-sizes.csv")); got != "name,bytes,bytes low,bytes high\ndata.txt,3,0,0.3333333333333333\n" {
		t.Errorf("the table is %q", got)
	}
}

func TestAFolderUsedAgainKeepsTheEarlierRun(t *testing.T) {
	inEmptyFolder(t, map[string]string{"s.lua": experiment, "data.txt": "abc", "out/table-1-sizes.csv": "mine"})
	expect(t, 0, "s.lua", "--out=out")
	write(t, "data.txt", "abcd")
	expect(t, 0, "s.lua", "--out=out")
	if contents(t, "out/copy.txt") != "abcd" || contents(t, "out/earlier/1/copy.txt") != "abc" || contents(t, "out/table-1-sizes.csv") != "mine" ||
		flatten(record(t, "out/earlier/1").Metrics).get("size") != 3.0 || !exists("out/earlier/1/report.html") || !exists("out/earlier/1/table-1-sizes-2.csv") {
		t.Error("the second run destroyed something")
	}
	release, err := runs.Lock("out")
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	if got := expect(t, exitUsage, "s.lua", "--out=out"); !strings.Contains(got.err, "another run is using it") {
		t.Errorf("got %+v", got)
	}
}

func TestReplay(t *testing.T) {
	inEmptyFolder(t, map[string]string{"s.lua": experiment, "data.txt": "abc", "elsewhere/x": ""})
	expect(t, 0, "s.lua", "--out=a")
	expect(t, 0, "s.lua", "--out=b", "save=kept.txt")
	expect(t, 0, "replay", "b")
	t.Chdir("elsewhere")
	if got := expect(t, 0, "replay", "../a", "--threads=1"); !strings.Contains(got.out, "matches") || !exists("runs") {
		t.Errorf("got %+v", got)
	}
	t.Chdir("..")

	write(t, "data.txt", "longer")
	write(t, "s.lua", `error("edited")`)
	got := expect(t, exitCheckFailed, "replay", "b")
	for _, want := range []string{"script's file has changed", "input data.txt", "metric size", "check small", "table 1", "file kept.txt"} {
		if !strings.Contains(got.out, want) {
			t.Errorf("%q is not in\n%s", want, got.out)
		}
	}
	if strings.Contains(got.out, "metric value") || strings.Contains(got.out, "metric path") || contents(t, "kept.txt") != "abc" {
		t.Errorf("the replay overwrote an output, or saw too much:\n%s", got.out)
	}
	os.Remove("data.txt")
	if got := expect(t, exitScriptError, "replay", "a", "--json"); !strings.Contains(got.out, `"what":"input data.txt"`) {
		t.Errorf("without its input, got %+v", got)
	}
	expect(t, exitUsage, "replay", "elsewhere")
}

func TestARecordGrantsNothing(t *testing.T) {
	inEmptyFolder(t, map[string]string{"private/key": secret, "work/x": ""})
	key, _ := filepath.Abs("private/key")
	t.Chdir("work")
	for _, source := range []string{`metric("x", assert(io.open(p.file)):read())`, `metric("x", os.getenv("HOME"))`, `assert(io.open(p.file, "w"))`} {
		forged := runs.Record{Script: runs.Script{Name: key, Source: `local p = params{ file = { "", "" } } ` + source}, Args: []string{"file=" + key},
			Trusted: true, Device: "cpu", Directory: filepath.Dir(key), Inputs: []runs.File{{Path: key}, {Path: "."}}}
		if err := forged.Save("."); err != nil {
			t.Fatal(err)
		}
		if got := expect(t, exitScriptError, "replay", "."); !strings.Contains(got.err, "--trust") || strings.Contains(got.out, secret) {
			t.Errorf("%s gave %+v", source, got)
		}
	}
}

func TestJUnit(t *testing.T) {
	inEmptyFolder(t, nil)
	for source, want := range map[string]counts{
		`check("a", true); check("<b>\0\255&", false)`: {2, 1, 0},
		`check("a", true); error("]]>\27")`:            {2, 0, 1},
		`os.exit(4)`:                                   {1, 0, 1},
		`os.exit(0)`:                                   {1, 0, 0},
	} {
		loupe("", "-e", source, "--junit", "results/checks.xml")
		var all struct {
			counts
			Suite suite `xml:"testsuite"`
		}
		if err := xml.Unmarshal([]byte(contents(t, "results/checks.xml")), &all); err != nil || all.counts != want || len(all.Suite.Cases) != want.Tests {
			t.Errorf("%s gave %+v, %v", source, all, err)
		}
	}
}

const hostile = `</script></pre></td><img src=x onerror=alert(1)><script>alert(2)</script>"'&amp;{{.}}`

func TestTextStaysText(t *testing.T) {
	inEmptyFolder(t, map[string]string{"s.lua": `local p = params{ text = { "", "" } } -- </pre><script>alert(3)</script>
local s = p.text
print(s) report.text(s .. "!") metric("verdict", s) metric("reason", s) metric(s, 1) check(s, false)
report.table{ title = s, columns = { s, "=A1", "n" }, rows = {
  { "=1+1", "+1", -1 }, { " @SUM(A1)", "-2", 0.5 }, { "\t=1", "a,\"b\"\nc", 0 }, { "\27[2J", ("long"):rep(50), 1 },
} }
report.plot{ name = "a\"b#", title = s, series = { { y = { 1, 2 } } } }
io.open(report.path("fake.png"), "w"):write(s)`})
	if got := expect(t, exitCheckFailed, "s.lua", "text="+hostile, "--out=out"); strings.Contains(got.out+got.err, "\x1b") {
		t.Errorf("an escape code reached the terminal: %+v", got)
	}
	rows, err := csv.NewReader(strings.NewReader(contents(t, filepath.Join("out", record(t, "out").Tables[0].Path)))).ReadAll()
	if want := []string{hostile, "'=A1", "n", "'=1+1", "'+1", "-1", "' @SUM(A1)", "'-2", "0.5", "'\t=1", "a,\"b\"\nc", "0", `\x1b[2J`}; err != nil ||
		!slices.Equal(slices.Concat(rows...)[:len(want)], want) {
		t.Errorf("the CSV file holds %q, %v", rows, err)
	}

	tab := browser.Open(t, []byte(contents(t, "out/report.html")))
	tab.Eval(`document.querySelectorAll("details").forEach(d => d.open = true)`)
	if text := tab.Text(); !strings.HasPrefix(text, "Verdict: "+hostile) || strings.Count(text, hostile) < 10 {
		t.Errorf("the page says %s", text)
	}
	if got := tab.Eval(`[document.scripts.length, document.images.length, document.querySelector(".tips").children.length].join()`); got != "0,0,2" {
		t.Errorf("scripts, pictures and the plot's points: %v", got)
	}
	if tab.Overflows() {
		t.Error("the report is wider than a phone")
	}
}

func TestFilesOfAFailedScriptStayAsTheyWere(t *testing.T) {
	inEmptyFolder(t, map[string]string{"a": "old", "b": "old"})
	expect(t, exitScriptError, "-e", `io.open("a", "w"):write("ha") local f = io.open("b", "w") f:write("1") f:flush() f:write("2") error("late")`)
	if left, _ := os.ReadDir("."); contents(t, "a") != "old" || contents(t, "b") != "12" || len(left) != 2 {
		t.Errorf("a is %q and b is %q, in %v", contents(t, "a"), contents(t, "b"), left)
	}
	if got := expect(t, 0, "-e", `io.open("a", "w"):write("new") print(io.open("a"):read())`); got.out != "new\n" {
		t.Errorf("got %+v", got)
	}
}
