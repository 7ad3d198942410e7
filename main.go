// Loupe is an interpretability workbench: a Go core under a Lua REPL.
package main

import (
	"os"

	"loupe/workbench"
)

func main() { os.Exit(workbench.Main(workbench.System(), os.Args[1:])) }
