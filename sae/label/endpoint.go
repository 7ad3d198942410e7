package label

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// KeyVariable is the environment variable that holds an endpoint's key.
const KeyVariable = "LOUPE_LABEL_KEY"

// Endpoint labels with a server of OpenAI's chat completions. It follows no redirect, and takes the key out of all that comes back.
type Endpoint struct {
	base  *url.URL
	model string
	key   func() string // which no walk over values can print or hash
}

// NewEndpoint takes the address that /chat/completions is added to. The key may be empty.
func NewEndpoint(address, model, key string) (*Endpoint, error) {
	base, err := url.Parse(address)
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https":
		return nil, errors.New("an endpoint's address starts with http:// or https://, and a host")
	case base.User != nil || base.RawQuery != "":
		return nil, fmt.Errorf("an endpoint's address has no password or query, since a run records it: put a key in %s", KeyVariable)
	case key != "" && base.Scheme == "http" && base.Hostname() != "localhost" && !net.ParseIP(base.Hostname()).IsLoopback():
		return nil, fmt.Errorf("the key in %s would cross the network unencrypted: use https, or unset it", KeyVariable)
	}
	return &Endpoint{base, model, func() string { return key }}, nil
}

func (e *Endpoint) String() string { return e.model + " at " + e.base.Host }

// Describe implements Labeller.
func (e *Endpoint) Describe(ctx context.Context, contexts []Context) (string, error) {
	return e.ask(ctx, "A feature of a language model fires on the token between << and >> in each text below. "+
		"Reply with only a short phrase that says what those tokens, in their contexts, have in common.\n\n"+numbered(contexts))
}

// Match implements Labeller.
func (e *Endpoint) Match(ctx context.Context, label string, contexts []Context) ([]float64, error) {
	reply, err := e.ask(ctx, fmt.Sprintf("Description: %s\n\nFor which of the texts below does the token between << and >> fit that description? "+
		"Reply with only a JSON list of their numbers, which may be empty.\n\n%s", label, numbered(contexts)))
	if err != nil {
		return nil, err
	}
	var picked []int
	if start := strings.LastIndex(reply, "["); start < 0 || json.NewDecoder(strings.NewReader(reply[start:])).Decode(&picked) != nil {
		return nil, fmt.Errorf("%s was asked for a list of numbers, and replied %.200q", e, reply)
	}
	matches := make([]float64, len(contexts))
	for _, n := range picked {
		if n >= 1 && n <= len(matches) {
			matches[n-1] = 1
		}
	}
	return matches, nil
}

func numbered(contexts []Context) string {
	var list strings.Builder
	for i, c := range contexts {
		fmt.Fprintf(&list, "%d. %s\n", i+1, c.marked())
	}
	return list.String()
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

const (
	maxReply = 1 << 20
	attempts = 4
)

var client = &http.Client{Timeout: 2 * time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func (e *Endpoint) redacted(text string) string {
	if e.key() == "" {
		return text
	}
	return strings.ReplaceAll(text, e.key(), "[key]")
}

func (e *Endpoint) ask(ctx context.Context, question string) (string, error) {
	body, _ := json.Marshal(map[string]any{"model": e.model, "messages": []message{{"user", question}}}) // it holds only strings
	for attempt := 1; ; attempt++ {
		status, header, reply, err := e.post(ctx, body)
		if err != nil {
			return "", fmt.Errorf("%s: %s", e, e.redacted(err.Error()))
		}
		if busy := status == http.StatusTooManyRequests || status >= 500; busy && attempt < attempts {
			seconds, err := strconv.Atoi(header.Get("Retry-After"))
			if err != nil {
				seconds = 1 << attempt
			}
			select {
			case <-time.After(time.Duration(min(seconds, 60)) * time.Second):
				continue
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}
		var parsed struct{ Choices []struct{ Message message } }
		if status != http.StatusOK || json.Unmarshal(reply, &parsed) != nil || len(parsed.Choices) == 0 {
			return "", fmt.Errorf("%s gave status %d and no completion: %.300q", e, status, e.redacted(string(reply)))
		}
		return e.redacted(parsed.Choices[0].Message.Content), nil
	}
}

func (e *Endpoint) post(ctx context.Context, body []byte) (status int, header http.Header, reply []byte, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.base.JoinPath("chat", "completions").String(), bytes.NewReader(body))
	if err != nil {
		return 0, nil, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if e.key() != "" {
		request.Header.Set("Authorization", "Bearer "+e.key())
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, nil, err
	}
	reply, err = io.ReadAll(io.LimitReader(response.Body, maxReply))
	return response.StatusCode, response.Header, reply, errors.Join(err, response.Body.Close())
}
