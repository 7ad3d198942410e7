package browser

import "os"

// serious lists axe's findings of serious or critical impact. A page in a frame is checked by itself.
const serious = `axe.run({preload: false, iframes: false, resultTypes: ["violations"]}).then(r => r.violations
	.filter(v => v.impact == "serious" || v.impact == "critical")
	.map(v => v.id + " at " + v.nodes[0].html.slice(0, 200) + ": " + v.nodes[0].failureSummary).join("\n"))`

// Check fails the test if the page, as it stands, is wider than a laptop or a phone. If LOUPE_AXE
// names axe-core's axe.min.js, so does a serious finding of that accessibility checker. The laptop
// is light and the phone dark. It leaves the tab a light phone.
func (tab *Tab) Check() {
	tab.t.Helper()
	checker := os.Getenv("LOUPE_AXE")
	if checker == "" {
		tab.t.Log("accessibility is not checked, as LOUPE_AXE is not set")
	} else if tab.Eval(`typeof axe`) == "undefined" {
		source, err := os.ReadFile(checker)
		if err != nil {
			tab.t.Fatal(err)
		}
		tab.Eval(string(source) + "\n;0")
	}
	for _, width := range []int{Laptop, Phone} {
		tab.Resize(width)
		tab.Dark(width == Phone)
		if tab.Overflows() {
			tab.t.Errorf("%q is wider than %d pixels", tab.Eval("document.title"), width)
		}
		if checker == "" {
			continue
		}
		if found := tab.Eval(serious); found != "" {
			tab.t.Errorf("%q at %d pixels: %s", tab.Eval("document.title"), width, found)
		}
	}
	tab.Dark(false)
}
