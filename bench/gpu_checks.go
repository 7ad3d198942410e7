package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

// passes runs the back end's tests, under a tool if one is named. The tests hold
// it to float32, and each buffer has its exact size.
func (b *bench) passes(name, tests string, tool ...string) (row, error) {
	ctx, cancel := context.WithTimeout(ctx, b.proof.limit*3/4)
	defer cancel()
	words := append(tool, filepath.Join(b.root, "bin", "cuda.test"), "-test.v", "-test.run", tests)
	cmd, start := exec.CommandContext(ctx, words[0], words[1:]...), time.Now()
	tie(cmd)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), "LOUPE_CUDA_EXACT=1", "LOUPE_CUDA_PRECISION=float32"), time.Second
	if tool != nil {
		cmd.Env = append(cmd.Env, "LOUPE_CUBLAS=none") // its kernels are not ours to check, and are slow to
	}
	out, err := cmd.CombinedOutput()
	passed := bytes.Count(out, []byte("--- PASS"))
	if err == nil && passed == 0 {
		err = errors.New("no test ran")
	}
	if err != nil {
		out = regexp.MustCompile(`(?m)^ *(=== [A-Z]|--- PASS).*\n`).ReplaceAll(out, nil)
		return row{}, fmt.Errorf("%s: %w\n%s", cmd, cmp.Or(ctx.Err(), err), out[:min(len(out), 4000)])
	}
	return row{name: name, ours: fmt.Sprint(passed, " passed"), theirs: fmt.Sprint(bytes.Count(out, []byte("--- SKIP")), " skipped"),
		result: sample{time.Since(start).Seconds()}, unit: " s"}, nil
}

func (b *bench) gpuTests() ([]row, error) {
	tests := "."
	if b.quick {
		tests = "Ops/small/network"
	}
	r, err := b.passes("", tests)
	if err != nil {
		return nil, err
	}
	return []row{r}, nil
}

func (b *bench) sanitize() ([]row, error) {
	sanitizer, err := exec.LookPath("compute-sanitizer")
	if err != nil {
		if sanitizer, _ = exec.LookPath("/usr/local/cuda/bin/compute-sanitizer"); sanitizer == "" {
			return nil, err
		}
	}
	const others = "|Optimisers|SamePixels"
	tools := [][2]string{{"memcheck", "Ops" + others}, {"racecheck", "Ops///fused" + others}, {"synccheck", "Ops///fused" + others}}
	return gather(len(tools), func(i int) (row, error) {
		return b.passes(", "+tools[i][0], tools[i][1], sanitizer, "--tool", tools[i][0], "--error-exitcode", "1")
	})
}
