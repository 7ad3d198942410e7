// Package bindings is loupe's Lua runtime: the modules, the script API and help.
//
// Each function, method and field is described once, in the file of its module.
// Argument checking, help, completion and the reference page derive from that
// description. A binding checks its arguments and converts; the work is done in
// the packages below. Every path that Lua names passes through Runtime.resolve.
//
// A Runtime belongs to one goroutine.
package bindings

import (
	"cmp"
	"context"
	"io"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	lua "github.com/yuin/gopher-lua"

	"loupe/bindings/api"
	"loupe/bindings/interp"
	"loupe/envs/gym"
	"loupe/internal/files"
	"loupe/internal/runs"
	"loupe/nn"
	"loupe/nn/language"
	"loupe/nn/tensor"
	"loupe/report"
	"loupe/scripts"
)

// Host is all that a Runtime knows of the world outside.
type Host struct {
	In       io.Reader
	Keyboard *os.File            // what In reads, if that is a terminal
	Out, Err report.Terminal     // prose; progress
	Getenv   func(string) string // for bindings; Lua has it only outside a sandbox
	Folder   string              // the run's; if empty, a fresh one under runs/, named after Name
	Name     string
	Sandbox  *api.Sandbox  // nil trusts the code
	Shelf    *Shelf        // for the files that the run replaces; nil is a fresh one
	Modules  string        // a folder that require searches first
	Bundled  bool          // the script is loupe's own
	Replay   bool          // the arguments come from a record, so they grant no paths
	Record   bool          // keep a Trace
	Quick    bool          // parameters default to their quick values
	Display  func(Display) // if set, it gets tables, figures and pages, as a notebook shows them
}

// These are parts of a run's record.
type (
	// Shelf keeps the files that a run replaces.
	Shelf = runs.Shelf
	// File is one that a run has read.
	File = runs.File
	// Reliance is what else its result depends on.
	Reliance = runs.Reliance
)

// Ballast is the bytes of heap that a process's Runtimes reserve and never use.
const Ballast = 32 << 20

// sharedBallast is made once, since memory that has been used before would have to be cleared.
var sharedBallast = sync.OnceValue(func() []byte { return make([]byte, Ballast) })

// Runtime is a Lua interpreter with loupe's modules.
type Runtime struct {
	design          *nn.Design // the network that nn.define is building
	differentiating int        // how many metrics and functions of nn.grad are running

	Outcome
	Trace Trace
	host  Host
	state *lua.LState

	modules    []module
	described  map[lua.LValue]any    // function to *function, table to *module, metatable to *class
	builtins   map[lua.LValue]string // the names of Go functions that have no description
	metatables map[reflect.Type]*lua.LTable
	recordMeta *lua.LTable

	// ballast is never touched, so it takes no memory. It makes the collector wait for as much
	// garbage, where a small heap would have it mark the interpreter every few hundred frames.
	ballast []byte

	keeper     *files.Keeper
	guards     []*harmless
	session    session
	guessed    modeGuess
	readers    []*language.Model // see checkStart
	gyms       []*gym.World
	folderMade bool
	declared   bool                            // the running script's parameters have been read
	bar        atomic.Pointer[report.Progress] // of the innermost long call
}

// New starts an interpreter.
func New(host Host) *Runtime {
	r := &Runtime{host: host, modules: describe(), ballast: sharedBallast(),
		described: map[lua.LValue]any{}, builtins: map[lua.LValue]string{}, metatables: map[reflect.Type]*lua.LTable{}}
	r.host.Shelf = cmp.Or(host.Shelf, new(Shelf))
	r.keeper = files.Watch(r.keep)
	o := interp.Options{Stdin: host.In, Stdout: r.guarded(host.Out), Stderr: r.guarded(host.Err), Open: r.open,
		Getenv: r.getenv, Starting: func() { r.noteUnknown("a program") }, Confined: host.Sandbox != nil, Modules: host.Modules,
		Fits: func(bytes float64) error { return tensor.Fits(bytes / 4) }}
	if host.Out.Interactive || host.Bundled && mayReachTerminal(host.Out.Writer) {
		o.Printable = report.EscapeLines // it may be a file's text, such as a checkpoint's notes
	}
	r.state = interp.New(o)
	r.nameBuiltins()
	r.recordMeta = r.strictness("this result has no field")
	spell := r.state.NewFunction(func(L *lua.LState) int {
		L.Push(lua.LString((&printer{Runtime: r}).value(L.Get(1), "")))
		return 1
	})
	r.recordMeta.RawSetString("__tostring", spell)
	r.builtins[spell] = "a result's text"
	for i := range r.modules {
		r.install(&r.modules[i])
	}
	r.preload()
	return r
}

// preload lets require find the bundled modules, before any file of the same name.
func (r *Runtime) preload() {
	for name, source := range scripts.Modules() {
		r.state.PreloadModule(name, func(L *lua.LState) int {
			chunk, err := interp.Load(L, source, strings.ReplaceAll(name, ".", "/")+".lua")
			if err != nil {
				L.RaiseError("%v", err)
			}
			L.Push(chunk)
			L.Call(0, 1)
			return 1
		})
	}
}

// Finish puts in place the files that Lua left open, or after a failure drops them.
// It gives the error of any write that has failed.
func (r *Runtime) Finish(failed bool) error {
	for _, guard := range r.guards {
		interp.Lose(r.state, guard.release(len(guard.held)))
	}
	return interp.Finish(r.state, !failed)
}

// Close frees the interpreter.
func (r *Runtime) Close() {
	_ = r.Finish(true) // whoever cares has called it
	for _, w := range r.gyms {
		w.Close()
	}
	r.keeper.Stop()
	r.state.Close()
}

// Run runs a script with param=value arguments. Arguments that the script does
// not declare, or of the wrong type, give a UsageError before any of it runs.
func (r *Runtime) Run(ctx context.Context, script Script, args []string) error {
	fn, err := interp.Load(r.state, script.Source, script.Name)
	if err != nil {
		return err
	}
	if err := r.setParams(script, args); err != nil {
		return err
	}
	defer func() { r.declared = false }()
	_, err = interp.Call(ctx, r.state, fn)
	return err
}

// print writes prose.
func (r *Runtime) print(text string) {
	_, err := io.WriteString(r.recorded(r.host.Out), text)
	interp.Lose(r.state, err)
}

// recorded is a stream whose text also reaches the run's report.
func (r *Runtime) recorded(w io.Writer) io.Writer {
	return io.MultiWriter(transcript{r}, aboveProgress{r, w})
}

// aboveProgress erases the progress line before it writes.
type aboveProgress struct {
	r *Runtime
	w io.Writer
}

func (a aboveProgress) Write(p []byte) (int, error) {
	if bar := a.r.bar.Load(); bar != nil {
		bar.Clear()
	}
	return a.w.Write(p)
}
