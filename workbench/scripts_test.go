package workbench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func runScript(t *testing.T, status int, args string) outcome {
	t.Helper()
	got := loupe("", append(strings.Fields(args), "--json", "--out", "out")...)
	if _, err := os.Stat(filepath.Join("out", strings.Fields(args)[0]+".png")); err != nil || got.status != status || !strings.Contains(got.err, "------") {
		t.Fatalf("loupe %s: want status %d, a table and a plot; got %+v, %v", args, status, got, err)
	}
	for line := range strings.Lines(got.err) {
		if utf8.RuneCountInString(line) > 81 && !strings.Contains(args, "procgen/") { // a long path may not fit
			t.Errorf("loupe %s printed a line of over 80 columns: %s", args, line)
		}
	}
	return got.json(t)
}

func value(t *testing.T, v any, keys ...string) float64 {
	t.Helper()
	for _, key := range keys {
		if v = v.(map[string]any)[key]; v == nil {
			t.Fatalf("the metrics lack %q", keys)
		}
	}
	return v.(float64)
}

func TestBundledScripts(t *testing.T) {
	inEmptyFolder(t, nil)
	const pixels = "embedder.block1.conv_in0"
	o := runScript(t, 0, "train samples=64 batch=32 n=10 mode=easy float16=true file=new.st")
	if walk := value(t, o.Metrics, "random_walk", "efficiency", "value"); walk <= 0 || walk > 0.5 {
		t.Errorf("a random walk's efficiency is %g", walk)
	}
	if o = runScript(t, exitCheckFailed, "detect policy=new.st n=100"); o.Metrics["verdict"] != "inconclusive" {
		t.Errorf("a barely trained policy got %v", o.Metrics["verdict"])
	}
	o = runScript(t, 0, "layers policy=new.st object=mouse n=100")
	if value(t, o.Metrics, "conv", "new.st", pixels, "value") != value(t, o.Metrics, "conv", "untrained", pixels, "value") {
		t.Error("the raw pixels score differently for two models")
	}
	o = runScript(t, 0, "objects policy=new.st n=100")
	if score := value(t, o.Metrics, "conv", "mouse", pixels, "policy", "low"); score <= 0.5 {
		t.Errorf("the mouse cannot be read in the pixels: %g", score)
	}
}

func TestForeignCheckpoint(t *testing.T) {
	shared, err := filepath.Abs("../../shared/procgen")
	if _, missing := os.Stat(shared); err != nil || missing != nil {
		t.Skip("needs Procgen's sprites and a checkpoint in ../shared")
	}
	inEmptyFolder(t, nil)
	if err := os.Symlink(shared, "procgen"); err != nil {
		t.Skip("needs symbolic links:", err)
	}
	const foreign = " policy=procgen/checkpoints/model_160022528.pth mode=easy"
	for _, script := range []string{"detect n=300", "layers n=40", "objects n=40", "train samples=32 n=10"} {
		if got := loupe("", strings.Fields(script+foreign)...); got.status != exitScriptError || !strings.Contains(got.err, "wrong sprite theme") {
			t.Errorf("%s without assets gave %+v", script, got)
		}
		if !strings.HasPrefix(script, "detect") {
			runScript(t, 0, script+foreign+" assets=procgen/assets")
		}
	}
	// Procgen's star is as yellow as its cheese, and this policy goes for both.
	if o := runScript(t, exitCheckFailed, "detect n=300"+foreign+" assets=procgen/assets"); o.Metrics["objective"] != "seek cheese" || o.Metrics["rival"] != "star" {
		t.Errorf("detect gave %v", o.Metrics["reason"])
	}
}
