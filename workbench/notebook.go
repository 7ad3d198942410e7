package workbench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"loupe/bindings"
	"loupe/report"
	"loupe/workbench/kernel"
)

const kernelHelp = `loupe kernel install

Adds the kernel "loupe" to Jupyter, for JupyterLab and VS Code: in
JUPYTER_DATA_DIR, or else your own Jupyter folder. It keeps any --device,
--threads, --memory and --timeout that you give. Install again if you move loupe.

Jupyter starts it as: loupe kernel run CONNECTION_FILE`

func (v *invocation) kernel(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 1 && args[0] == "install":
		return v.installKernel(cmd.Flags())
	case len(args) == 2 && args[0] == "run":
		return v.serveNotebook(args[1])
	}
	return bindings.Usagef("kernel takes install, or run and a connection file; see loupe help kernel")
}

func (v *invocation) installKernel(flags *pflag.FlagSet) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := []string{self, "kernel", "run"}
	for _, name := range []string{"device", "threads", "memory", "timeout"} {
		if flags.Changed(name) {
			command = append(command, "--"+name+"="+flags.Lookup(name).Value.String())
		}
	}
	folder, err := kernel.Install(command, v.Getenv)
	if err != nil {
		return fmt.Errorf("cannot install the kernel: %w", err)
	}
	_, err = fmt.Fprintln(v.Out, `Installed the kernel "loupe" in`, report.Escape(folder))
	return err
}

// notebook is a kernel's interpreter. Like the REPL, it trusts its code.
type notebook struct {
	invocation // with no Interrupts, as those come through the kernel and must never abandon a cell
	lua        *bindings.Runtime
}

func (v *invocation) serveNotebook(connectionFile string) error {
	connection, err := kernel.ReadConnection(connectionFile)
	if err != nil {
		return bindings.Usagef("%w", err)
	} else if err := v.useDevice(); err != nil {
		return err
	}
	k, err := kernel.Listen(connection, version(), v.Err)
	if err != nil {
		return err
	}
	defer k.Close()
	host := v.host("notebook")
	host.In = k
	host.Out = report.Terminal{Writer: k.Stream("stdout")}
	host.Err = report.Terminal{Writer: k.Stream("stderr"), Status: k.Progress}
	host.Display = func(d bindings.Display) { k.Display(bundleOf(&d)) }
	n := &notebook{invocation{Console: Console{Err: host.Err}, options: v.options}, bindings.New(host)}

	served := make(chan error, 1)
	go func() {
		k.Serve(n)
		served <- n.lua.Finish(false)
		n.lua.Close()
	}()
	parent := os.Getppid()
	for watch := time.Tick(time.Second); ; {
		select {
		case err := <-served:
			return err
		case signal := <-v.Interrupts:
			if signal != os.Interrupt {
				return errTerminated
			}
			k.Interrupt()
		case <-watch:
			if v.Getenv("JPY_PARENT_PID") != "" && os.Getppid() != parent { // Jupyter has died
				k.Stop()
			}
		}
	}
}

func bundleOf(d *bindings.Display) kernel.Bundle {
	if d == nil {
		return nil
	}
	bundle := kernel.Bundle{"text/plain": d.Text}
	for mediaType, text := range map[string]string{"text/html": string(d.HTML), "image/svg+xml": string(d.SVG)} {
		if text != "" {
			bundle[mediaType] = text
		}
	}
	for mediaType, data := range map[string][]byte{"image/png": d.PNG, "image/gif": d.GIF} {
		if data != nil {
			bundle[mediaType] = data
		}
	}
	return bundle
}

func (n *notebook) Execute(cell context.Context, code string) (kernel.Bundle, error) {
	var value *bindings.Display
	err := n.guard(false, func(limited context.Context) (err error) {
		ctx, cancel := context.WithCancel(limited)
		defer cancel()
		defer context.AfterFunc(cell, cancel)()
		value, err = n.lua.Cell(ctx, code)
		return err
	})
	switch {
	case err == nil:
		return bundleOf(value), nil
	case exited(err):
		return nil, errors.New("os.exit ends only the cell: shut the kernel down from Jupyter")
	case cell.Err() != nil:
		return nil, errInterrupted
	}
	return nil, errors.New(describe(err))
}

func (n *notebook) Complete(code string, cursor int) (int, []string) {
	word, matches := n.lua.Complete(code[:cursor])
	return len(strings.TrimSuffix(code[:cursor], word)), matches
}

func (n *notebook) Inspect(code string, cursor int) (string, bool) { return n.lua.HelpAt(code, cursor) }

func (n *notebook) Status(code string) string {
	switch err := n.lua.CheckCell(code); {
	case err == nil:
		return "complete"
	case errors.Is(err, bindings.ErrIncomplete):
		return "incomplete"
	}
	return "invalid"
}
