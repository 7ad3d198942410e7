package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var errNotHub = errors.New("the server does not answer as Hugging Face does: check HF_ENDPOINT and any proxy")

// request asks for the bytes from an offset on. The token goes only to the
// endpoint's own scheme, host and port. A HEAD stops at a redirect to storage,
// whose headers describe the file.
func (c *Client) request(ctx context.Context, method, address string, from int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, errNotHub
	}
	request.Header.Set("User-Agent", "loupe")
	request.Header.Set("Accept-Encoding", "identity")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if from > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", from))
	}
	client := http.Client{CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if len(before) > 20 {
			return errors.New("it redirects without end")
		}
		if next.URL.Scheme == request.URL.Scheme && next.URL.Host == request.URL.Host {
			return nil
		}
		next.Header.Del("Authorization")
		if method == http.MethodHead && next.Response.Header.Get("X-Repo-Commit") != "" {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(request)
	if located := (*url.Error)(nil); errors.As(err, &located) { // its address may be signed
		return nil, fmt.Errorf("%s cannot be reached: %w", request.URL.Host, located.Err)
	}
	return response, err
}

// final is a failure that trying again would not mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// denied is a refusal to tell anything, even whether a file exists.
type denied struct{ error }

func (denied) Is(target error) bool { return target == ErrDenied }

// ErrDenied says that the hub refused access.
var ErrDenied = errors.New("access denied")

// busy is a refusal that may pass, after a wait if the hub names one.
type busy struct {
	error
	wait time.Duration
}

var (
	errNoRevision = errors.New("the hub has no such revision")
	limitReset    = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)
)

func refusal(response *http.Response) error {
	status, code := response.StatusCode, response.Header.Get("X-Error-Code")
	said := fmt.Sprint("status ", status)
	if message := response.Header.Get("X-Error-Message"); message != "" {
		said += fmt.Sprintf(", %.200q", message)
	}
	switch {
	case status < 400:
		return nil
	case code == "GatedRepo":
		return final{denied{errors.New("the repository is gated: accept its terms on Hugging Face, and set HF_TOKEN")}}
	case code == "RevisionNotFound":
		return final{errNoRevision}
	case status == http.StatusForbidden:
		return final{denied{fmt.Errorf("the hub forbids access (%s): check HF_TOKEN, HF_ENDPOINT and any proxy", said)}}
	case code == "RepoNotFound" || status == http.StatusUnauthorized:
		return final{denied{fmt.Errorf("the hub has no such repository, or needs an HF_TOKEN that may read it (%s)", said)}}
	case status == http.StatusNotFound:
		return final{noFile{errors.New("the hub does not have it")}}
	case status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		return final{fmt.Errorf("the hub answers with %s", said)}
	}
	wait := response.Header.Get("Retry-After")
	if m := limitReset.FindStringSubmatch(response.Header.Get("Ratelimit")); m != nil {
		wait = m[1]
	}
	seconds, _ := strconv.ParseUint(wait, 10, 24) // anything else names no wait
	if seconds > longestWait {
		return final{fmt.Errorf("the hub answers with %s, and asks for a wait of %d seconds", said, seconds)}
	}
	return busy{fmt.Errorf("the hub answers with %s", said), time.Duration(seconds) * time.Second}
}

const (
	attempts    = 4  // requests in a row that may bring nothing
	longestWait = 60 // seconds that loupe keeps still for
)

// rest waits before another attempt.
func (c *Client) rest(ctx context.Context, failures int, cause error) {
	refused, _ := errors.AsType[busy](cause)
	select {
	case <-ctx.Done():
	case <-time.After(max(refused.wait, c.pause*time.Duration(failures))):
	}
}

// insist asks again while the hub is busy.
func (c *Client) insist(ctx context.Context, ask func() error) error {
	for failures := 1; ; failures++ {
		err := ask()
		if !errors.As(err, new(busy)) || failures == attempts {
			return err
		}
		c.rest(ctx, failures, err)
	}
}

// header is that of the last hop that has it.
func header(hop *http.Response, name string) string {
	for hop.Header.Get(name) == "" && hop.Request.Response != nil {
		hop = hop.Request.Response
	}
	return hop.Header.Get(name)
}

// metadata describes a file.
type metadata struct {
	url, commit, etag string
	size              int64  // -1 if unknown
	fixedURL          string // by its commit, where url may name a branch
}

// head may know the commit even where it fails.
func (c *Client) head(ctx context.Context, address string) (metadata, error) {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	m := metadata{url: address, size: -1}
	response, err := c.request(ctx, http.MethodHead, address, 0)
	if err != nil {
		return m, err
	}
	defer response.Body.Close()
	if commit := header(response, "X-Repo-Commit"); commitPattern.MatchString(commit) {
		m.commit = commit
	}
	if err := refusal(response); err != nil {
		return m, err
	}
	m.etag = strings.Trim(strings.TrimPrefix(cmp.Or(header(response, "X-Linked-Etag"), header(response, "Etag")), "W/"), `"`)
	if size, err := strconv.ParseInt(header(response, "X-Linked-Size"), 10, 64); err == nil {
		m.size = size
	} else if response.StatusCode == http.StatusOK {
		m.size = response.ContentLength
	}
	if m.commit == "" || !etagPattern.MatchString(m.etag) {
		return m, errNotHub
	}
	return m, nil
}
