//go:build gpu

package main

import (
	"os"
	"path/filepath"
	"strings"

	"loupe/workbench"
)

// Under the name loupe, this program is loupe. So the proof's files hold the
// bundled policies once, which keeps them small enough to carry.
func init() {
	if strings.HasPrefix(filepath.Base(os.Args[0]), "loupe") {
		os.Exit(workbench.Main(workbench.System(), os.Args[1:]))
	}
}
