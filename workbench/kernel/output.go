package kernel

import (
	"crypto/rand"
	"io"
	"sync"
	"time"
)

// Text is gathered for so long, or to so many bytes, since a server throttles a flood of messages.
const (
	gather     = 50 * time.Millisecond
	gatherMost = 1 << 20
)

// Output sends what a cell shows, in order. It is safe for concurrent use, and drops what comes between cells.
type Output struct {
	publish func(parent *request, kind string, content object)

	mu       sync.Mutex
	parent   *request
	stream   string // of the text
	text     []byte
	progress string // the id of this cell's line of progress, once it has one
}

// direct sends later output to a request, or nowhere.
func (o *Output) direct(parent *request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flush()
	o.parent, o.progress = parent, ""
}

func (o *Output) flush() {
	if len(o.text) > 0 && o.parent != nil {
		o.publish(o.parent, "stream", object{"name": o.stream, "text": string(o.text)})
	}
	o.text = nil
}

// Flush sends the text that has been gathered.
func (o *Output) Flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flush()
}

func (o *Output) emit(kind string, content object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flush()
	if o.parent != nil {
		o.publish(o.parent, kind, content)
	}
}

// Display shows something under the cell.
func (o *Output) Display(data Bundle) {
	o.emit("display_data", object{"data": data, "metadata": object{}})
}

// Progress shows a line in place of the cell's last one.
func (o *Output) Progress(line string) {
	kind := "update_display_data"
	o.mu.Lock()
	if o.progress == "" {
		kind, o.progress = "display_data", rand.Text()
	}
	id := o.progress
	o.mu.Unlock()
	o.emit(kind, object{"data": Bundle{"text/plain": line}, "metadata": object{}, "transient": object{"display_id": id}})
}

// Stream is "stdout" or "stderr".
func (o *Output) Stream(name string) io.Writer { return stream{o, name} }

type stream struct {
	*Output
	name string
}

func (s stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream != s.name || len(s.text) > gatherMost {
		s.flush()
	}
	if len(s.text) == 0 {
		time.AfterFunc(gather, s.Flush)
	}
	s.stream, s.text = s.name, append(s.text, p...)
	return len(p), nil
}
