// Package browser lets a test use a page as a reader would, in headless Chromium.
package browser

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// The widths of two screens, in CSS pixels.
const (
	Phone  = 390
	Laptop = 1280
)

// patience is the time that one action may take, on a busy machine.
const patience = 2 * time.Minute

// Tab is a loaded page. A script error, a dialog, a blocked resource or a request
// to the network fails the test.
type Tab struct {
	t   testing.TB
	ctx context.Context
}

// Open shows html on a phone's screen. It skips the test unless LOUPE_CHROMIUM
// names a browser or one is on the path.
func Open(t testing.TB, html []byte) *Tab {
	t.Helper()
	path := filepath.Join(t.TempDir(), "page.html")
	if err := os.WriteFile(path, html, 0o666); err != nil {
		t.Fatal(err)
	}
	return OpenFile(t, path)
}

// OpenFile is Open for a page on disk, whose links can be followed.
func OpenFile(t testing.TB, path string) *Tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(find(t)), chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // or it will not start
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	tab := &Tab{t, ctx}
	if err := chromedp.Listen(ctx, tab.watch); err != nil {
		t.Fatal("cannot start Chromium: ", err)
	}
	tab.Resize(Phone)
	tab.Visit(path)
	return tab
}

func find(t testing.TB) string {
	for _, name := range []string{os.Getenv("LOUPE_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("needs Chromium on the path, or in LOUPE_CHROMIUM")
	return ""
}

func (tab *Tab) watch(event any) {
	switch e := event.(type) {
	case *page.EventJavascriptDialogOpening:
		tab.t.Errorf("the page opened a dialog: %.500s", e.Message)
		go chromedp.Call(tab.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{}) //nolint:errcheck // the test has failed
	case *runtime.EventExceptionThrown:
		tab.t.Errorf("the page threw %.500s", &chromedp.ExceptionError{ExceptionDetails: e.ExceptionDetails})
	case *log.EventEntryAdded:
		if e.Entry.Level == log.EntryLevelError {
			tab.t.Errorf("the page logged %.500s", e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		scheme, _, _ := strings.Cut(e.Request.URL, ":")
		if scheme != "data" && (scheme != "file" || e.Type != network.ResourceTypeDocument) {
			tab.t.Errorf("the page asked for %.500s", e.Request.URL)
		}
	}
}

func run[T any](tab *Tab, what string, action chromedp.Action[T]) T {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		tab.t.Fatalf("%.300s: %v", what, err)
	}
	return result
}

// Visit loads the page at path.
func (tab *Tab) Visit(path string) {
	tab.t.Helper()
	path, err := filepath.Abs(path)
	if err != nil {
		tab.t.Fatal(err)
	}
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	run(tab, path, chromedp.Navigate(address.String()))
}

// Resize sets the screen's width in CSS pixels.
func (tab *Tab) Resize(width int) {
	tab.t.Helper()
	run(tab, "resizing", chromedp.EmulateViewport(int64(width), 844))
}

// Dark sets whether the reader prefers dark colours.
func (tab *Tab) Dark(on bool) {
	tab.t.Helper()
	scheme := &emulation.MediaFeature{Name: "prefers-color-scheme", Value: "light"}
	if on {
		scheme.Value = "dark"
	}
	if _, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{scheme}}); err != nil {
		tab.t.Fatal(err)
	}
}

// Click presses the mouse on the first element that a CSS selector finds.
func (tab *Tab) Click(selector string) {
	tab.t.Helper()
	run(tab, "clicking "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Follow clicks a link to another page, and waits for that to load.
func (tab *Tab) Follow(selector string) {
	tab.t.Helper()
	loaded := func(page.EventLoadEventFired) bool { return true }
	// The mouse would miss a link that a loading frame has just moved.
	click := chromedp.Evaluate[bool](fmt.Sprintf(`(link => {
		if (!link.checkVisibility()) throw new Error("it is hidden");
		setTimeout(() => link.click());
		return true;
	})(document.querySelector(%q))`, selector))
	run(tab, "following "+selector, chromedp.WaitEvent(page.LoadEventFired, loaded, click))
}

// Back presses the browser's button, and waits for the page before.
func (tab *Tab) Back() {
	tab.t.Helper()
	run(tab, "going back", chromedp.NavigateBack())
}

// Type presses keys in the first element that a CSS selector finds.
func (tab *Tab) Type(selector, keys string) {
	tab.t.Helper()
	run(tab, "typing in "+selector, chromedp.SendKeys(chromedp.CSS(selector), keys))
}

// Hover moves the mouse to the middle of the first element that a CSS selector finds.
func (tab *Tab) Hover(selector string) {
	tab.t.Helper()
	at := run(tab, "finding "+selector, chromedp.Evaluate[[2]float64](fmt.Sprintf(`(e => {
		e.scrollIntoView({block: "center", inline: "center"});
		const box = e.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(%q))`, selector)))
	run(tab, "hovering over "+selector, chromedp.MouseEvent("mouseMoved", at[0], at[1]))
}

// Eval gives the value of a JavaScript expression, as encoding/json would decode it.
func (tab *Tab) Eval(expression string) any {
	tab.t.Helper()
	return run(tab, expression, chromedp.Evaluate[any](expression, chromedp.EvalAwaitPromise))
}

// Text is what a reader sees.
func (tab *Tab) Text() string { return fmt.Sprint(tab.Eval("document.body.innerText")) }

// Overflows reports whether the page is wider than the screen.
func (tab *Tab) Overflows() bool {
	return tab.Eval("document.documentElement.scrollWidth > document.documentElement.clientWidth") == true
}

// Screenshot saves the whole page as a PNG file.
func (tab *Tab) Screenshot(path string) {
	tab.t.Helper()
	if err := os.WriteFile(path, run(tab, "a screenshot", chromedp.FullScreenshot(100)), 0o666); err != nil {
		tab.t.Fatal(err)
	}
}
