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
	"strings"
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
	tools := []string{"memcheck", "racecheck", "synccheck"}
	return gather(len(tools)*len(underSanitizer), func(i int) (row, error) {
		tool, group := tools[i%len(tools)], underSanitizer[i/len(tools)]
		tests := group.tests
		if tool == "memcheck" { // which is quick enough for every mode of the op table
			tests = strings.Replace(tests, "///fused", "", 1)
		}
		return b.passes(", "+group.name+", "+tool, tests, sanitizer, "--tool", tool, "--error-exitcode", "1")
	})
}

// underSanitizer lists the tests that launch each family of kernels at small sizes.
var underSanitizer = []struct{ name, tests string }{
	{"ops", "^TestOps$///fused|Optimisers|SamePixels"},
	{"convolutions", "EveryTiling|AFirstLayer"},
	{"language", "LanguageModelsMatch|ACacheOnTheDevice|FineTuningMatches|LayersOfEachType"},
	{"tensors", "TheWholeTable|LongChains|TheKernelsOfTopK"},
}
