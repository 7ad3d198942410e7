package kernel

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

// protocol is the version of Jupyter's messages that the kernel speaks.
const protocol = "5.3"

// Connection is what Jupyter's connection file says.
type Connection struct {
	Transport string `json:"transport"`
	IP        string `json:"ip"`
	Scheme    string `json:"signature_scheme"`
	Key       string `json:"key"`
	CurveKey  string `json:"curve_secretkey"`
	Shell     int    `json:"shell_port"`
	Control   int    `json:"control_port"`
	Stdin     int    `json:"stdin_port"`
	IOPub     int    `json:"iopub_port"`
	Heartbeat int    `json:"hb_port"`
}

// ReadConnection refuses a file that would leave the kernel open to anyone, or to chance where it listens.
func ReadConnection(path string) (c Connection, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	} else if err := json.Unmarshal(data, &c); err != nil {
		return c, fmt.Errorf("%s is not a connection file: %w", path, err)
	}
	switch {
	case c.Key == "":
		err = errors.New("it has no key, so anyone who can connect could run code")
	case c.Scheme != "hmac-sha256":
		err = fmt.Errorf("messages are signed by hmac-sha256, not %q", c.Scheme)
	case c.CurveKey != "":
		err = errors.New("it asks for CurveZMQ encryption, which the kernel lacks")
	case c.Transport != "tcp" && c.Transport != "ipc":
		err = fmt.Errorf("the transport must be tcp or ipc, not %q", c.Transport)
	case c.IP == "" || min(c.Shell, c.Control, c.Stdin, c.IOPub, c.Heartbeat) < 1:
		err = errors.New("it must give an ip and five ports")
	default:
		return c, nil
	}
	return c, fmt.Errorf("cannot use the connection file %s: %w", path, err)
}

func (c Connection) endpoint(port int) string {
	if c.Transport == "ipc" {
		return fmt.Sprintf("ipc://%s-%d", c.IP, port)
	}
	return "tcp://" + net.JoinHostPort(c.IP, strconv.Itoa(port))
}

type object = map[string]any

// request is a message from a front end.
type request struct {
	route   [][]byte // the identities that lead back to it
	header  json.RawMessage
	kind    string
	content []byte
}

var delimiter = []byte("<IDS|MSG>")

// wire signs messages, and checks their signatures.
type wire struct {
	key     []byte
	session string
	seen    sync.Map // signatures, so that a copy of a message does nothing
}

func (w *wire) sign(parts [][]byte) []byte {
	mac := hmac.New(sha256.New, w.key)
	for _, part := range parts {
		mac.Write(part)
	}
	return hex.AppendEncode(nil, mac.Sum(nil))
}

func (w *wire) decode(frames [][]byte) (*request, error) {
	at := slices.IndexFunc(frames, func(frame []byte) bool { return bytes.Equal(frame, delimiter) })
	if at < 0 || len(frames) < at+6 {
		return nil, errors.New("it is not one of Jupyter's")
	}
	signature, parts := frames[at+1], frames[at+2:at+6]
	if !hmac.Equal(signature, w.sign(parts)) {
		return nil, errors.New("its signature is wrong")
	} else if _, again := w.seen.LoadOrStore(string(signature), true); again {
		return nil, errors.New("it has come before")
	}
	var header struct {
		Kind string `json:"msg_type"`
	}
	if err := json.Unmarshal(parts[0], &header); err != nil {
		return nil, err
	}
	return &request{route: frames[:at], header: parts[0], kind: header.Kind, content: parts[3]}, nil
}

func (w *wire) encode(route [][]byte, parent *request, kind string, content object) [][]byte {
	header, _ := json.Marshal(object{"msg_id": rand.Text(), "session": w.session, "username": "loupe", "msg_type": kind, "version": protocol,
		"date": time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")})
	body, _ := json.Marshal(content) // the kernel sends only plain values
	parts := [][]byte{header, parent.header, []byte("{}"), body}
	return slices.Concat(route, [][]byte{delimiter, w.sign(parts)}, parts)
}
