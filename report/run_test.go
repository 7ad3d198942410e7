package report

import (
	"strings"
	"testing"

	"loupe/internal/browser"
)

func TestAnEmbeddedPageRunsApartFromTheReport(t *testing.T) {
	const text = `</script></iframe>"'&amp;`
	inner, err := NewPage(`<p id="p">{{text .}}</p><script>
let reach = "none"
try { reach = parent.document.title } catch {}
onmessage = () => parent.postMessage([p.innerText, {{.}}, reach].join("|"), "*")
</script>`, nil).Render("inner", text)
	if err != nil {
		t.Fatal(err)
	}
	html, err := Run{Findings: []Finding{{Found: "Done"}}, Parts: []Part{{File: "inner.html", Page: inner}, {File: "never-saved.png"}}}.HTML()
	if err != nil {
		t.Fatal(err)
	}
	tab := browser.Open(t, html)
	got := tab.Eval(`new Promise(done => { onmessage = e => e.data.height || done(e.data); setInterval(() => frames[0].postMessage("", "*"), 20) })`)
	if got != text+"|"+text+"|none" || strings.Contains(tab.Text(), "never-saved") || tab.Overflows() {
		t.Errorf("the page gave %q, in a report that says %q", got, tab.Text())
	}
}
