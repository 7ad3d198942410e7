package workbench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"loupe/internal/browser"
)

const showcase = `
local p = params{ note = { "", "" } }
report.finding("Is it so?", "It is in {} of cases. More follows.", { { value = 0.5, low = 0.25, high = 0.75 } })
report.plot{ name = "lines.pdf", key = "Lower is better.", panels = {
  { xlabel = "step", ylog = true, series = { { name = "mine", y = { 30, 2 }, low = { 20, 1 }, high = { 40, 3 } } } },
  { bins = 3, series = { { y = { 1, 2, 2, 3 } } } },
  { labels = { "a", "b" }, series = { { y = { 1, 2 }, bars = true } } } } }
report.heatmap({ { 1, -2 }, { 0, 3 } }, { name = "heat.svg" })
report.tokens{ tokens = { "low", " high" }, values = { -2, 2 } }
report.attention(nn.tensor({ { { 1, 0 }, { 0.75, 0.25 } }, { { 1, 0 }, { 0, 1 } } }, { "head", "query", "key" }),
  { tokens = { "the", " cat" }, heads = { "10.1", "10.10" } })
local maze = envs.mazes{ size = 5 }[1]
report.field{ level = maze, field = agents.field{ policy = "cheese", mazes = maze }[1] }
check("it holds", false)
`

func says(t *testing.T, tab *browser.Tab, wanted ...string) {
	t.Helper()
	text := tab.Text()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%.1500s", want, text)
		}
	}
}

func evaluates(t *testing.T, tab *browser.Tab, expression string, want any) {
	t.Helper()
	if got := tab.Eval(expression); got != want {
		t.Errorf("%s is %v, want %v", expression, got, want)
	}
}

// atBothWidths uses a page on a laptop and on a phone.
func atBothWidths(t *testing.T, path string, use func(*browser.Tab)) {
	tab := browser.OpenFile(t, path)
	for _, width := range []int{browser.Laptop, browser.Phone} {
		tab.Resize(width)
		use(tab)
		tab.Visit("elsewhere.html")
		tab.Visit(path)
	}
}

func inFolderForPages(t *testing.T, script string) {
	inEmptyFolder(t, map[string]string{"s.lua": script, "elsewhere.html": "<title>Elsewhere</title>"})
}

// checked runs the accessibility checker, which takes both widths itself, on the second pass.
func checked(tab *browser.Tab) {
	if tab.Eval("innerWidth") == float64(browser.Phone) {
		tab.Check()
	}
}

func TestPageOfARun(t *testing.T) {
	inFolderForPages(t, showcase)
	expect(t, exitCheckFailed, "s.lua", "note=it's $HOME; a b", "--out=out")
	if numbers := contents(t, "out/heat.svg.csv"); !strings.Contains(numbers, "cell,0,1,-2\n") || !strings.HasPrefix(contents(t, "out/lines.pdf"), "%PDF") {
		t.Errorf("the heat map's numbers are %s", numbers)
	}
	atBothWidths(t, "out/report.html", func(tab *browser.Tab) {
		says(t, tab, "Is it so?", "Required, but not met: it holds", "Lower is better.", "mean move from a square", "loupe replay ")
		evaluates(t, tab, `document.querySelector("h1").innerText`, "It is in 0.500 [0.250, 0.750] of cases.")
		evaluates(t, tab, `[...document.querySelectorAll(".panels svg")].filter(s => s.getBoundingClientRect().right <= innerWidth).length`, 5.0)
		if _, err := exec.LookPath("sh"); err == nil {
			pasted, err := exec.Command("sh", "-c", `loupe() { printf %s "$2"; }; `+fmt.Sprint(tab.Eval(`command.textContent`))).Output()
			if string(pasted) != "note=it's $HOME; a b" {
				t.Errorf("pasted, the command gives %q, %v", pasted, err)
			}
		}
		tab.Hover(".tips rect")
		evaluates(t, tab, `document.querySelector(".tips :hover").textContent`, "mine, step 0: 30 [20, 40]")
		tab.Dark(true)
		evaluates(t, tab, `getComputedStyle(document.querySelector("svg text")).fill == getComputedStyle(document.body).color`, true)
		tab.Click(".panels summary")
		evaluates(t, tab, `document.querySelector(".panels img").checkVisibility()`, true)
		checked(tab)

		tab.Follow(`a[href$="attention.html"]`)
		says(t, tab, "In head 10.1, “ cat” at 1 looks most at “the” at 0 (0.75)")
		tab.Click("#heads button:last-child")
		tab.Type("#direction", "Whi")
		tab.Hover("#text button")
		says(t, tab, "In head 10.10, “the” at 0 is looked at most by “the” at 0 (1).")
		checked(tab)
	})
}

func TestPageOfABreak(t *testing.T) {
	inFolderForPages(t, "")
	expect(t, exitDone, "trustbreak", "budget=150", "keep=3", "--out=out")
	atBothWidths(t, "out/report.html", func(tab *browser.Tab) {
		evaluates(t, tab, `/^\d+ of \d+ stories broke trust/.test(document.querySelector("h1").innerText) && !document.querySelector(".passed")`, true)
		tab.Click("tbody tr:last-child a")
		evaluates(t, tab, `document.querySelector(":target iframe").checkVisibility()`, true)
		checked(tab)

		tab.Follow(":target a")
		says(t, tab, "At the start the mouse goes to the cheese, but after", "the right route", "Regret is")
		evaluates(t, tab, `document.querySelector(".fail svg").getBoundingClientRect().bottom < innerHeight`, true)
		tab.Click(".fail summary")
		evaluates(t, tab, `document.querySelector(".fail img").checkVisibility()`, true)
		checked(tab)
	})
}

func TestPageOfASweep(t *testing.T) {
	inFolderForPages(t, `-- Doubles.
local p = params{ x = { 1.0, "" }, kind = { "a", "" } }
for i = 1, 20 do metric("twice" .. i, 2 * p.x) end
check("small", p.x < 3)`)
	expect(t, exitCheckFailed, "sweep", "s.lua", "x=0.0001,3", "kind=a,b", "--out=out")
	atBothWidths(t, "out/report.html", func(tab *browser.Tab) {
		says(t, tab, "How does the result depend on x and kind?", "4 of 4 jobs finished, and 2 failed a check; twice1 runs from 0.0002 (x=0.0001 kind=a) to 6", "Metrics against x", "0.0001, a", "kind=b")
		evaluates(t, tab, `[...document.querySelectorAll("tr.failed th")].map(th => th.innerText).join(";")`, "3, a;3, b")
		evaluates(t, tab, `(box => (box.scrollLeft = 500, box.scrollLeft > 0 && box.querySelector("tbody th").getBoundingClientRect().left >= 0))(document.querySelector(".scroll"))`, true)
		checked(tab)
		tab.Follow("tr.failed a")
		says(t, tab, "Doubles.", "A check failed.", "x=3 kind=a")
	})
}

func TestPageOfFeaturesTakesLabelsThatAReplayKeeps(t *testing.T) {
	inFolderForPages(t, "")
	expect(t, exitDone, "-e", `sae.train{ model = "cheese", tokens = 16384, features = 64, k = 8 }:save("mine")`)
	labelling := []string{"features", "sae=mine", "force=true", "n=10", "--quick", "--out=out"}
	expect(t, exitDone, append(labelling, "label=39:cheese detector")...)
	if got := expect(t, exitDone, "replay", "out"); !strings.Contains(got.out, "a copy") {
		t.Errorf("the replay gave %+v", got)
	}
	atBothWidths(t, "out/features.html", func(tab *browser.Tab) {
		const shown = `search.value + "|" + [...document.querySelectorAll("section h2")].map(h => h.innerText)`
		tab.Type("#search", "Feature 39")
		evaluates(t, tab, shown, "Feature 39|Feature 39: cheese detector")
		tab.Eval(`document.querySelector(".label").value = ""`)
		tab.Type(".label", "it's a wall\t")
		says(t, tab, `'label=39:it'\''s a wall'`, `s:label(39, "it's a wall")`)
		checked(tab)
		tab.Visit("elsewhere.html")
		tab.Back()
		evaluates(t, tab, shown, "Feature 39|Feature 39: it's a wall")
	})
}
