package bindings

import (
	"loupe/internal/runs"
	"loupe/nn/hub"
)

// hub gives a client that shows its downloads, and a function to call when they end.
func (r *Runtime) hub() (client *hub.Client, finish func()) {
	client = hub.New(r.host.Getenv)
	var shown string
	var update func(done, total int)
	end := func() {}
	client.Progress = func(file string, done, total int64) {
		if file != shown {
			end()
			shown = file
			update, end = (&call{Runtime: r}).progress("downloading " + file)
		}
		update(int(done>>10), int(total>>10))
	}
	return client, func() {
		end()
		for _, v := range client.Revisions() {
			r.noteDownload(runs.Download{Kind: string(v.Kind), Name: v.Name, File: v.File, Commit: v.Commit})
		}
	}
}
