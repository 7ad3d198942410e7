package report

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
)

const (
	redrawAfter = 500 * time.Millisecond // shorter work shows nothing
	redrawEvery = 100 * time.Millisecond
	logAfter    = 5 * time.Second
	logEvery    = 30 * time.Second
	barWidth    = 20
)

// Progress shows how far some work has come and the time left: as one redrawn
// line on an interactive terminal, and as occasional plain lines elsewhere. It
// is safe for concurrent use.
type Progress struct {
	terminal Terminal
	label    string
	now      func() time.Time

	mu          sync.Mutex
	start, next time.Time
	drawn       bool
}

// Progress starts the clock on some work.
func (t Terminal) Progress(label string) *Progress { return newProgress(t, label, time.Now) }

func newProgress(t Terminal, label string, now func() time.Time) *Progress {
	p := &Progress{terminal: t, label: Escape(label), now: now, start: now()}
	p.next = p.start.Add(logAfter)
	if t.Interactive || t.Status != nil {
		p.next = p.start.Add(redrawAfter)
	}
	return p
}

// Update records that done of total units are finished. When all are, the clock starts again for any more work.
func (p *Progress) Update(done, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if done >= total {
		p.start = now
	}
	if now.Before(p.next) || done <= 0 || done >= total {
		return
	}
	fraction := float64(done) / float64(total)
	left := time.Duration(float64(now.Sub(p.start)) * (1/fraction - 1))
	status := fmt.Sprintf("%2d%%, %s left", done*100/total, max(left.Round(time.Second), time.Second))
	if !p.terminal.Interactive && p.terminal.Status == nil {
		fmt.Fprintf(p.terminal, "%s: %s\n", p.label, strings.TrimSpace(status))
		p.next = now.Add(logEvery)
		return
	}
	filled := int(fraction * barWidth)
	line := fmt.Sprintf("%s [%s%s] %s", p.label, strings.Repeat("=", filled), strings.Repeat(" ", barWidth-filled), status)
	if room := p.terminal.Columns() - 1; runewidth.StringWidth(line) > room {
		line = runewidth.Truncate(status, room, "") // a wrapped line could not be redrawn
	}
	p.draw(line)
	p.next, p.drawn = now.Add(redrawEvery), true
}

func (p *Progress) draw(line string) {
	if p.terminal.Status != nil {
		p.terminal.Status(line)
	} else {
		fmt.Fprint(p.terminal, "\r"+line+"\x1b[K")
	}
}

// Clear erases the line, at the end of the work or to make way for other output.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		p.draw("")
		p.drawn = false
	}
}
