package bindings

import (
	"bytes"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"loupe/report"
)

// mayReachTerminal is true of all but a stored file, since a pipe may end anywhere.
func mayReachTerminal(stream io.Writer) bool {
	f, isFile := stream.(*os.File)
	if !isFile {
		return true
	}
	info, err := f.Stat()
	return err != nil || !info.Mode().IsRegular()
}

// spellOut escapes control characters, but for those that end lines.
func spellOut(text string) string {
	return strings.Join(each(strings.Split(text, "\r\n"), report.EscapeLines), "\r\n")
}

// harmless keeps a script from driving a terminal, whose codes can set the clipboard or type replies.
type harmless struct {
	io.Writer
	held []byte // the start of a character or a line's end, which the next write may complete
}

func (h *harmless) Write(text []byte) (int, error) {
	const piece = 1 << 16
	for done := 0; done < len(text); done += piece {
		h.held = append(h.held, text[done:min(done+piece, len(text))]...)
		whole := len(bytes.TrimSuffix(h.held, []byte("\r")))
		for i := max(0, len(h.held)-utf8.UTFMax); i < whole; i++ {
			if !utf8.FullRune(h.held[i:]) {
				whole = i
			}
		}
		if err := h.release(whole); err != nil {
			return done, err
		}
	}
	return len(text), nil
}

// release writes so many of the bytes held.
func (h *harmless) release(n int) (err error) {
	if n > 0 {
		_, err = io.WriteString(h.Writer, spellOut(string(h.held[:n])))
		h.held = append(h.held[:0], h.held[n:]...)
	}
	return err
}

// guarded is a stream as a script's own writes reach it.
func (r *Runtime) guarded(stream report.Terminal) io.Writer {
	if r.host.Sandbox == nil || !mayReachTerminal(stream.Writer) {
		return r.recorded(stream)
	}
	h := &harmless{Writer: r.recorded(stream)}
	r.guards = append(r.guards, h)
	return h
}
