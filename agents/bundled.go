package agents

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"loupe/envs"
	"loupe/envs/heist"
	"loupe/envs/maze"
	"loupe/nn"
	"loupe/nn/checkpoint"
	"loupe/nn/formats"
)

//go:embed policies
var bundled embed.FS

const extension, patchExtension = ".safetensors", ".patch"

// hardSizes are those of the levels of each game in hard mode, all of which the bundled policies were trained on.
var hardSizes = map[string]envs.Sizes{maze.Family: {3, 25}, heist.Family: {5, 13}}

// Bundled lists the names of the policies inside the binary.
func Bundled() []string {
	names, _ := fs.Glob(bundled, "policies/*"+extension) // the pattern is valid
	patches, _ := fs.Glob(bundled, "policies/*"+patchExtension)
	names = slices.Sorted(slices.Values(append(names, patches...)))
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), path.Ext(name))
	}
	return names
}

// Load gives a fresh copy of a bundled policy, or else reads a file.
func Load(name string) (*nn.Model, error) { return LoadWith(name, formats.Options{}) }

// LoadWith is Load with options for other programs' files.
func LoadWith(name string, o formats.Options) (*nn.Model, error) {
	if data, ok := BundledFile(name); ok {
		f, err := checkpoint.Decode(data)
		if err != nil {
			return nil, err
		}
		m, err := nn.FromCheckpoint(f)
		if err != nil {
			return nil, err
		}
		// The files record no sizes, and the oldest no mode.
		m.Mode = cmp.Or(m.Mode, "hard")
		if m.Mode == "hard" {
			m.Sizes = hardSizes[m.Game]
		}
		return m, nil
	}
	m, err := formats.Load(name, o)
	if _, missing := os.Stat(name); errors.Is(missing, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is neither a file nor a bundled policy (%s)", name, strings.Join(Bundled(), ", "))
	}
	return m, err
}

// BundledFile gives the bytes of a bundled policy, if there is one of that name.
func BundledFile(name string) ([]byte, bool) {
	if patch, err := bundled.ReadFile("policies/" + name + patchExtension); err == nil {
		return patched(string(patch))
	}
	data, err := bundled.ReadFile("policies/" + name + extension)
	return data, err == nil
}

// patched applies a patch, as policies/README.md describes it.
func patched(patch string) ([]byte, bool) {
	lines := strings.Split(strings.TrimSpace(patch), "\n")
	data, found := BundledFile(strings.TrimSpace(lines[0]))
	if !found {
		return nil, false
	}
	for _, line := range lines[1:] {
		var at int
		var value byte
		_, _ = fmt.Sscan(line, &at, &value) // a test has the hash of the result
		data[at] = value
	}
	return data, true
}
