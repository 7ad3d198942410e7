package hub

import "context"

// Revision is the commit that a name led to.
type Revision struct {
	Kind   Kind
	Name   string // "owner/name@revision"
	File   string // one that was asked for
	Commit string
}

// Revisions lists the repositories whose files the client has been asked for.
func (c *Client) Revisions() (all []Revision) {
	for _, r := range c.opened {
		if r.firstFile != "" && r.commit != "" {
			all = append(all, Revision{r.kind, r.name, r.firstFile, r.commit})
		}
	}
	return all
}

// Moved reports whether a name no longer leads to its commit. Where the hub cannot be asked, the cache answers.
func (c *Client) Moved(ctx context.Context, was Revision) bool {
	r, err := c.Open(was.Name, was.Kind)
	if err != nil {
		return true
	}
	_, _ = r.File(ctx, was.File) // the answer fixes the commit, whether or not there is such a file
	return r.commit != was.Commit
}
