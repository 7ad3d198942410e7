// Package browser lets a test look at a page in headless Chromium, through the
// DevTools protocol on a pipe.
package browser

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Tab is a loaded page. A script error, a dialog, a blocked resource or a request
// to the network fails the test.
type Tab struct {
	t       testing.TB
	out     io.Writer
	in      *bufio.Reader
	session string
	calls   int
	loaded  bool
}

// Open shows html on a screen as wide as a phone's. It skips the test unless
// LOUPE_CHROMIUM names a browser or one is on the path.
func Open(t testing.TB, html []byte) *Tab {
	t.Helper()
	page := filepath.Join(t.TempDir(), "page.html")
	if err := os.WriteFile(page, html, 0o666); err != nil {
		t.Fatal(err)
	}
	tab := start(t)
	var target struct{ TargetID, SessionID string }
	tab.call("Target.createTarget", object{"url": "about:blank"}, &target)
	tab.call("Target.attachToTarget", object{"targetId": target.TargetID, "flatten": true}, &target)
	tab.session = target.SessionID
	for _, domain := range []string{"Page", "Runtime", "Network", "Log"} {
		tab.call(domain+".enable", nil, nil)
	}
	tab.Resize(390)
	tab.loaded = false
	tab.call("Page.navigate", object{"url": "file://" + page}, nil)
	for !tab.loaded {
		tab.receive()
	}
	return tab
}

func find(t testing.TB) string {
	if runtime.GOOS == "windows" {
		t.Skip("needs Chromium's debugging pipe, which Go cannot pass on Windows")
	}
	for _, name := range []string{os.Getenv("LOUPE_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("needs Chromium on the path, or in LOUPE_CHROMIUM")
	return ""
}

func start(t testing.TB) *Tab {
	program := find(t)
	must := func(err error) {
		if err != nil {
			t.Fatal("cannot start Chromium: ", err)
		}
	}
	profile, err := os.MkdirTemp("", "loupe-chromium") // not t.TempDir: Chromium's helpers may outlive it
	must(err)
	cmd := exec.Command(program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions",
		"--host-resolver-rules=MAP * ~NOTFOUND")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // or it will not start
	}
	commands, out, err := os.Pipe()
	must(err)
	in, replies, err := os.Pipe()
	must(err)
	cmd.ExtraFiles = []*os.File{commands, replies}
	must(cmd.Start())
	commands.Close()
	replies.Close()
	t.Cleanup(func() {
		out.Close() // Chromium leaves when its pipe ends
		overdue := time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait()
		overdue.Stop()
		in.Close()
		os.RemoveAll(profile)
	})
	must(in.SetReadDeadline(time.Now().Add(5 * time.Minute)))
	return &Tab{t: t, out: out, in: bufio.NewReader(in)}
}

type object = map[string]any

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func (tab *Tab) send(method string, params object) int {
	tab.calls++
	command := object{"id": tab.calls, "method": method}
	if params != nil {
		command["params"] = params
	}
	if tab.session != "" {
		command["sessionId"] = tab.session
	}
	data, _ := json.Marshal(command) // plain values always encode
	if _, err := tab.out.Write(append(data, 0)); err != nil {
		tab.t.Fatal("Chromium has gone: ", err)
	}
	return tab.calls
}

func (tab *Tab) call(method string, params object, result any) {
	tab.t.Helper()
	id := tab.send(method, params)
	m := tab.receive()
	for m.ID != id {
		m = tab.receive()
	}
	if m.Error != nil || (result != nil && json.Unmarshal(m.Result, result) != nil) {
		tab.t.Fatalf("%s gave %s%s", method, m.Error, m.Result)
	}
}

func (tab *Tab) receive() (m message) {
	data, err := tab.in.ReadBytes(0)
	if err == nil {
		err = json.Unmarshal(data[:len(data)-1], &m)
	}
	if err != nil {
		tab.t.Fatal("no answer from Chromium: ", err)
	}
	var event struct {
		Request struct{ URL string }
		Entry   struct{ Level, Text string }
	}
	_ = json.Unmarshal(m.Params, &event) // a reply has none
	switch scheme, _, _ := strings.Cut(event.Request.URL, ":"); {
	case m.Method == "Page.loadEventFired":
		tab.loaded = true
	case m.Method == "Page.javascriptDialogOpening":
		tab.send("Page.handleJavaScriptDialog", object{"accept": false})
		fallthrough
	case m.Method == "Runtime.exceptionThrown", event.Entry.Level == "error", scheme != "" && scheme != "data" && tab.loaded,
		strings.HasPrefix(scheme, "http"):
		tab.t.Errorf("the page caused %s: %.500s", m.Method, m.Params)
	}
	return m
}

// Resize sets the screen's width in CSS pixels.
func (tab *Tab) Resize(width int) {
	tab.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": false}, nil)
}

// Eval gives the value of a JavaScript expression, as encoding/json would decode it.
func (tab *Tab) Eval(expression string) any {
	tab.t.Helper()
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	tab.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true, "awaitPromise": true}, &reply)
	if reply.ExceptionDetails != nil {
		tab.t.Fatalf("%s threw %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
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
	var shot struct{ Data []byte }
	tab.call("Page.captureScreenshot", object{"captureBeyondViewport": true}, &shot)
	if err := os.WriteFile(path, shot.Data, 0o666); err != nil {
		tab.t.Fatal(err)
	}
}
