package hub

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"loupe/internal/files"
)

// fetch puts a file in the snapshot, under the lock that huggingface_hub takes.
func (r *Repo) fetch(ctx context.Context, name string, m metadata) error {
	blob, pointer := r.path("blobs", m.etag), r.path("snapshots", r.commit, name)
	if exists(pointer) {
		return nil
	}
	lock := flock.New(filepath.Join(r.client.cache, ".locks", r.folder, m.etag+".lock"), flock.SetPermissions(0o664))
	for _, path := range []string{blob, pointer, lock.Path()} {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	partial := blob + ".incomplete"
	if _, err := r.client.lock(lock, ctx, 50*time.Millisecond); errors.Is(err, errors.ErrUnsupported) {
		partial = blob + "." + rand.Text() + ".incomplete" // some cluster file systems have no locks, so rivals each get their own
		defer os.Remove(partial)
	} else if err != nil {
		return err
	}
	defer lock.Close()
	if exists(pointer) {
		return nil
	}
	fresh := !exists(blob)
	m.fixedURL = r.url(r.commit, name)
	if fresh {
		if err := r.client.download(ctx, name, m, partial, blob); err != nil {
			return err
		}
	}
	if exists(pointer) { // a link whose blob had been deleted
		return nil
	}
	_ = os.Remove(pointer) // it may lead nowhere
	if target, err := filepath.Rel(filepath.Dir(pointer), blob); err == nil && !r.client.copies && os.Symlink(target, pointer) == nil {
		return nil
	}
	if fresh {
		return os.Rename(blob, pointer)
	}
	return files.Copy(pointer, blob)
}

// download continues a partial file, and renames it once it is whole and sound.
func (c *Client) download(ctx context.Context, name string, m metadata, partial, blob string) error {
	f, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := c.complete(ctx, name, m, f); err != nil {
		return err
	}
	if sound(f, m) != nil { // what was resumed may have been damaged
		if err := errors.Join(f.Truncate(0), c.complete(ctx, name, m, f)); err != nil {
			return err
		}
		if err := sound(f, m); err != nil {
			return errors.Join(err, f.Close(), os.Remove(f.Name()))
		}
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), blob)
}

// complete asks for the rest of f for as long as that gains ground.
func (c *Client) complete(ctx context.Context, name string, m metadata, f *os.File) error {
	var furthest int64
	for failures := 0; ; {
		err := c.extend(ctx, name, m, f)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, errMoved) {
			m.url = m.fixedURL
		}
		if have, _ := f.Seek(0, io.SeekEnd); have > furthest {
			furthest, failures = have, 0
		}
		failures++
		if err == nil || errors.As(err, new(final)) || errors.As(err, new(*fs.PathError)) {
			return err
		} else if failures == attempts {
			return fmt.Errorf("%w; run it again to resume", err)
		}
		c.rest(ctx, failures, err)
	}
}

var errMoved = errors.New("the hub sends the file of another commit")

func (c *Client) extend(ctx context.Context, name string, m metadata, f *os.File) error {
	have, err := f.Seek(0, io.SeekEnd)
	if err != nil || m.size >= 0 && have >= m.size {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.stall, func() { cancel(fmt.Errorf("nothing came for %s (HF_HUB_DOWNLOAD_TIMEOUT)", c.stall)) })
	defer watchdog.Stop()
	response, err := c.request(ctx, http.MethodGet, m.url, have)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	resumed := response.StatusCode == http.StatusPartialContent && strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", have))
	if commit := header(response, "X-Repo-Commit"); commit != "" && commit != m.commit {
		return errMoved
	} else if err := refusal(response); errors.Is(err, ErrNoFile) { // which would let a caller do without it
		return final{errors.New("the hub lists it, but does not send it")}
	} else if err != nil && response.StatusCode != http.StatusRequestedRangeNotSatisfiable {
		return err
	} else if !resumed {
		if have, err = 0, f.Truncate(0); err != nil {
			return err
		} else if response.StatusCode != http.StatusOK {
			return errors.New("the server would not resume")
		}
	}
	for buffer := make([]byte, 1<<20); m.size < 0 || have <= m.size; {
		n, err := response.Body.Read(buffer)
		if _, err := f.WriteAt(buffer[:n], have); err != nil {
			return err
		}
		watchdog.Reset(c.stall)
		have += int64(n)
		if c.Progress != nil && !c.quiet {
			c.Progress(name, have, max(m.size, have))
		}
		if err == io.EOF && have < m.size {
			return io.ErrUnexpectedEOF
		} else if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// sound checks a file's size and, where its tag is a SHA-256 as those of large files are, its bytes.
func sound(f *os.File, m metadata) error {
	hash := sha256.New()
	size, err := io.Copy(hash, io.NewSectionReader(f, 0, 1<<62))
	if want, odd := hex.DecodeString(m.etag); err == nil && odd == nil && len(want) == sha256.Size && string(want) != string(hash.Sum(nil)) {
		return errors.New("its bytes do not match the hub's checksum")
	}
	if err == nil && m.size >= 0 && size != m.size {
		return fmt.Errorf("it has %d bytes, but the hub says %d", size, m.size)
	}
	return err
}
