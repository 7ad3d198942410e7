package kernel

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// cell is an execute_request that is running.
type cell struct {
	*request
	ctx       context.Context
	interrupt context.CancelFunc
	mayAsk    bool
	typed     strings.Reader // what is left of the last answer
}

func (k *Kernel) setRunning(c *cell) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.running = c
}

func (k *Kernel) runningCell() *cell {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.running
}

// Interrupt stops the cell that is running, if one is.
func (k *Kernel) Interrupt() {
	if c := k.runningCell(); c != nil {
		c.interrupt()
	}
}

func (k *Kernel) execute(lua Interpreter, r *request, asked contents, waiting chan *request) object {
	c := &cell{request: r, mayAsk: asked.AllowStdin}
	c.ctx, c.interrupt = context.WithCancel(k.ctx)
	defer c.interrupt()
	k.setRunning(c)
	defer k.setRunning(nil)
	if asked.StoreHistory && !asked.Silent {
		k.cells = append(k.cells, asked.Code)
	}
	count := len(k.cells)
	if !asked.Silent {
		k.direct(r)
		defer k.direct(nil)
		k.emit("execute_input", object{"code": asked.Code, "execution_count": count})
	}
	value, err := lua.Execute(c.ctx, asked.Code)
	if err == nil {
		if value != nil {
			k.emit("execute_result", object{"data": value, "metadata": object{}, "execution_count": count})
		}
		k.direct(nil)
		return object{"execution_count": count, "payload": []object{}, "user_expressions": evaluate(c.ctx, lua, asked.Expressions)}
	}
	reply := failure(err)
	k.emit("error", reply)
	if asked.StopOnError && !asked.Silent {
		time.Sleep(gather) // for the cells that were sent with this one
		k.aborted = len(waiting)
	}
	reply["status"], reply["execution_count"] = "error", count
	return reply
}

// evaluate gives the values that a front end wants beside a cell's own, by name.
func evaluate(ctx context.Context, lua Interpreter, expressions map[string]string) object {
	results := object{}
	for _, name := range slices.Sorted(maps.Keys(expressions)) {
		value, err := lua.Execute(ctx, expressions[name])
		if value == nil {
			value = Bundle{}
		}
		result := object{"status": "ok", "data": value, "metadata": object{}}
		if err != nil {
			result = failure(err)
			result["status"] = "error"
		}
		results[name] = result
	}
	return results
}

func failure(err error) object {
	lines := strings.Split(err.Error(), "\n")
	return object{"ename": "Error", "evalue": lines[0], "traceback": lines}
}

// endOfInput is what a front end answers for Ctrl-D.
const endOfInput = "\x04"

// Read asks the notebook's user for a line. The input ends if the front end cannot ask.
func (k *Kernel) Read(p []byte) (int, error) {
	c := k.runningCell()
	if c == nil || !c.mayAsk {
		return 0, io.EOF
	}
	if c.typed.Len() == 0 {
		for len(k.inputs) > 0 { // answers to questions that were interrupted
			<-k.inputs
		}
		k.Flush()
		k.send(k.stdin, c.route, c.request, "input_request", object{"prompt": "", "password": false})
		select {
		case <-c.ctx.Done():
			return 0, c.ctx.Err()
		case r, open := <-k.inputs:
			var answer struct{ Value string }
			if !open || json.Unmarshal(r.content, &answer) != nil || answer.Value == endOfInput {
				return 0, io.EOF
			}
			c.typed.Reset(answer.Value + "\n")
		}
	}
	return c.typed.Read(p)
}
