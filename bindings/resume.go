package bindings

import (
	"errors"
	"fmt"
	"sync"

	"loupe/nn"
)

// resumeFolder is the option resume, or nothing if the model has no fingerprint.
func (c *call) resumeFolder(model *nn.Model) string {
	if c.given("resume") && model.Hooked() {
		if _, err := model.Fingerprint(); err != nil {
			c.warnUnsaved(err)
			return ""
		}
	}
	return c.text("resume")
}

// dependsOn is a train.Loop's Depends, for the options that may hold Lua functions.
// It gives "" if they hold none.
func (c *call) dependsOn(options ...string) func() (string, error) {
	values := each(options, func(name string) any { return get[any](c, name) })
	var first string
	var once sync.Once
	return func() (string, error) {
		now, scripted, err := c.scriptedFingerprint(values...)
		if err == nil && !scripted {
			return "", nil
		}
		if first == "" {
			first = now
		}
		if err == nil && now != first {
			err = errors.New("variables outside its functions have changed since it began, and a saved state would not hold them")
		}
		if err != nil {
			once.Do(func() { c.warnUnsaved(err) })
		}
		return now, err
	}
}

func (c *call) warnUnsaved(reason error) {
	fmt.Fprintf(c.recorded(c.host.Err), "%s: no state is saved to resume from: %v\n", c.fn.name, reason)
}
