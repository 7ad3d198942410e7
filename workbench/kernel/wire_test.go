package kernel

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAFreshMessageWithTheRightSignatureIsRead(t *testing.T) {
	ours := &wire{key: []byte("key")}
	message := func(from *wire) [][]byte {
		return from.encode([][]byte{[]byte("client")}, &request{header: []byte("{}")}, "execute_request", object{"code": "1"})
	}
	good, altered := message(ours), message(ours)
	altered[len(altered)-1] = []byte(`{"code":"2"}`)
	if r, err := ours.decode(good); err != nil || r.kind != "execute_request" || string(r.route[0]) != "client" {
		t.Errorf("a good message gave %+v, %v", r, err)
	}
	for name, frames := range map[string][][]byte{"a copy": good, "an altered one": altered, "a short one": good[:4], "another key's": message(&wire{key: []byte("other")})} {
		if _, err := ours.decode(frames); err == nil {
			t.Errorf("%s was read", name)
		}
	}
}

func TestConnectionFiles(t *testing.T) {
	const good = `{"transport": "tcp", "ip": "127.0.0.1", "key": "k", "signature_scheme": "hmac-sha256",
		"shell_port": 1, "control_port": 2, "stdin_port": 3, "iopub_port": 4, "hb_port": 5}`
	read := func(text string) (Connection, error) {
		path := filepath.Join(t.TempDir(), "kernel.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadConnection(path)
	}
	if c, err := read(good); err != nil || c.endpoint(c.IOPub) != "tcp://127.0.0.1:4" {
		t.Errorf("got %+v, %v", c, err)
	}
	for _, c := range [][3]string{{`"k"`, `""`, "no key"}, {"127.0.0.1", "", "an ip"}, {"sha256", "md5", "hmac-md5"}, {`"tcp"`, `"udp"`, "udp"}, {": 5", ": 0", "five ports"}, {"{", "", "not a connection"}} {
		if _, err := read(strings.Replace(good, c[0], c[1], 1)); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %s for %s: %v", c[1], c[0], err)
		}
	}
}
