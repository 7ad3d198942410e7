package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// environment is a pinned Python installation.
type environment struct {
	name     string
	variable string // names a ready interpreter instead
	conda    []string
	pip      []string
}

const llamaPackage = "llama-cpp-python==0.3.38"

var (
	torchEnv = environment{name: "torch", variable: "LOUPE_PYTHON", conda: []string{
		"python=3.13.16", "pytorch-cpu=2.14.1", "numpy=2.5.4", "scipy=1.18.1", "scikit-learn=1.9.1",
		"safetensors=0.7.0", "matplotlib-base=3.11.2", "setuptools=84.0.0", "pip",
	}, pip: []string{"onnxruntime==1.32.0", "onnx==1.24.0"}}
	textEnv = environment{name: "text", variable: "LOUPE_TEXT_PYTHON", conda: torchEnv.conda, pip: append([]string{
		"transformers==5.23.0", "transformer-lens==4.5.0", "sae-lens==6.61.5", "eai-sparsify==1.3.3", "torch==2.14.1",
		"peft==0.22.0", "gguf==0.19.0", "nnsight==0.8.1", llamaPackage, "--no-binary=llama-cpp-python", // built for this CPU
	}, torchEnv.pip...)}
	gymEnv = environment{name: "gym", variable: "LOUPE_GYM_PYTHON", conda: torchEnv.conda,
		pip: []string{"stable-baselines3==2.9.2", "gymnasium==1.4.0", "minigrid==3.4.0", "torch==2.14.1"}}
	// Procgen's wheels stop at Python 3.10 and NumPy 1.
	procgenEnv = environment{
		name: "procgen", variable: "LOUPE_PROCGEN_PYTHON",
		conda: []string{"python=3.10.22", "numpy=1.26.4", "pip"}, pip: []string{"procgen==0.10.7", "gym3==0.3.3", "numpy==1.26.4"},
	}
)

func digest(parts ...string) string {
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
}

func loudly(name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	return cmd.Run()
}

// python gives the environment's interpreter, installing it under cache the first time.
func (e environment) python(cache string) (string, error) {
	if ready := os.Getenv(e.variable); ready != "" {
		return ready, nil
	}
	dir := filepath.Join(cache, e.name+"-"+digest(slices.Concat(e.conda, e.pip)...))
	python, done := filepath.Join(dir, "bin", "python"), filepath.Join(dir, "installed")
	if _, err := os.Stat(done); err == nil {
		return python, nil
	}
	fmt.Fprintf(os.Stderr, "Installing %s in %s\n", e.name, dir)
	err := loudly("micromamba", append([]string{"create", "-y", "-q", "-p", dir, "--override-channels", "-c", "conda-forge"}, e.conda...)...)
	if err == nil && e.pip != nil {
		err = loudly(python, append([]string{"-m", "pip", "install", "-q"}, e.pip...)...)
	}
	if err != nil {
		return "", fmt.Errorf("installing %s: %w; it needs micromamba, or set %s to a Python that has %s",
			e.name, err, e.variable, strings.Join(slices.Concat(e.conda, e.pip), " "))
	}
	return python, os.WriteFile(done, nil, 0o644)
}

// llamaForAVX2 gives the folder of a second llama.cpp, which it builds the first time. That picks its instructions as it is compiled.
func (b *bench) llamaForAVX2() (string, error) {
	dir := filepath.Join(b.cache, "llama-avx2-"+digest(llamaPackage))
	if _, err := os.Stat(filepath.Join(dir, "llama_cpp")); err == nil {
		return dir, nil
	}
	python, err := textEnv.python(b.cache)
	if err != nil {
		return "", err
	}
	fmt.Fprintf(os.Stderr, "Building llama.cpp for AVX2 in %s\n", dir)
	return dir, loudly(python, "-m", "pip", "install", "-q", "--no-deps", "--no-cache-dir", "--no-binary=llama-cpp-python", "--target", dir, llamaPackage,
		"-Ccmake.args=-DGGML_NATIVE=OFF;-DGGML_AVX2=ON;-DGGML_FMA=ON;-DGGML_F16C=ON;-DLLAVA_BUILD=OFF")
}

// peerCommand runs a script of bench/peer.
func (b *bench) peerCommand(e environment, script string, args ...string) (*exec.Cmd, error) {
	python, err := e.python(b.cache)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(python, append([]string{"-W", "ignore", filepath.Join(b.root, "bench", "peer", script)}, args...)...)
	// Settings that describe another CPU would slow the peer.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "OPENBLAS_CORETYPE=") || strings.HasPrefix(v, "OPENBLAS_L2_SIZE=")
	})
	for _, library := range []string{"OMP", "MKL", "OPENBLAS"} {
		cmd.Env = append(cmd.Env, library+"_NUM_THREADS="+strconv.Itoa(b.threads))
	}
	return cmd, nil
}

// peerCache is the folder of compiled code, exports and calibrations for this
// CPU, these versions and one instruction set.
func (b *bench) peerCache(avx2 bool) (string, error) {
	if b.versions == "" {
		cmd, err := b.peerCommand(torchEnv, "versions.py")
		if err != nil {
			return "", err
		}
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("asking the peers' versions: %w", err)
		}
		b.versions = strings.TrimSpace(string(out))
	}
	dir := filepath.Join(b.cache, "peer-"+digest(cpuName(), b.versions, strconv.FormatBool(avx2)))
	return dir, os.MkdirAll(dir, 0o755)
}

// torchCommand is peerCommand with PyTorch's best settings. It gives the job its cache.
func (b *bench) torchCommand(e environment, script string, j *job, avx2 bool) (_ *exec.Cmd, err error) {
	if j.Cache, err = b.peerCache(avx2); err != nil {
		return nil, err
	}
	cmd, err := b.peerCommand(e, script)
	if err != nil {
		return nil, err
	}
	// Left alone, glibc returns each large tensor to the system, and the peer pays for fresh pages.
	cmd.Env = append(cmd.Env, "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=17179869184",
		"TORCHINDUCTOR_CACHE_DIR="+filepath.Join(j.Cache, "inductor"), "TORCHINDUCTOR_COMPILE_THREADS=1")
	if avx2 {
		cmd.Env = append(cmd.Env, "ATEN_CPU_CAPABILITY=avx2", "ONEDNN_MAX_CPU_ISA=AVX2", "MKL_ENABLE_INSTRUCTIONS=AVX2")
	}
	return cmd, nil
}

// stayingPeer gives j to a PyTorch worker, which stays for later cases of the same script, since it is slow to start.
func (b *bench) stayingPeer(e environment, script string, j job, avx2 bool) (*side, error) {
	cmd, err := b.torchCommand(e, script, &j, avx2)
	if err != nil {
		return nil, err
	}
	if runs := fmt.Sprint(script, avx2); b.peer == nil || b.peerRuns != runs {
		b.dismissPeer()
		if b.peer, err = launch(cmd); err != nil {
			return nil, err
		}
		b.peerRuns = runs
	}
	return b.peer, b.peer.begin(j)
}

func (b *bench) dismissPeer() {
	if b.peer != nil {
		b.peer.close()
		b.peer = nil
	}
}

// cpuName includes the family and model, since virtual machines give vague names.
func cpuName() string {
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		if name, err := exec.Command("sysctl", "-n", "machdep.cpu.brand_string").Output(); err == nil {
			return strings.TrimSpace(string(name))
		}
	}
	fields := map[string]string{}
	for line := range strings.Lines(string(info)) {
		key, value, _ := strings.Cut(line, ":")
		fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	if fields["model name"] == "" {
		return runtime.GOARCH
	}
	return fmt.Sprintf("%s (family %s, model %s)", fields["model name"], fields["cpu family"], fields["model"])
}
