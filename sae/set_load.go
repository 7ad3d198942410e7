package sae

import (
	"archive/zip"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"loupe/nn"
)

// Shelf is a place that holds autoencoders: a folder, an archive or a repository.
type Shelf struct {
	Name string
	// Files lists the paths in it, with forward slashes.
	Files []string
	// Open gives the local path of one of them.
	Open func(file string) (string, error)
}

// maxShelf is the most files in a folder that is searched, and maxUnpacked the bytes of one in an archive.
const maxShelf, maxUnpacked = 100_000, 16 << 30

// ShelfAt is a folder with all under it, or one file.
func ShelfAt(place string) (Shelf, error) {
	info, err := os.Stat(place)
	if err != nil {
		return Shelf{}, err
	}
	root := place
	shelf := Shelf{Name: place, Open: func(file string) (string, error) { return filepath.Join(root, filepath.FromSlash(file)), nil }}
	if !info.IsDir() {
		root, shelf.Files = filepath.Dir(place), []string{filepath.Base(place)}
		return shelf, nil
	}
	err = fs.WalkDir(os.DirFS(place), ".", func(file string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			shelf.Files = append(shelf.Files, file)
		}
		if len(shelf.Files) > maxShelf {
			return fmt.Errorf("%s holds over %d files: name the folder of the autoencoders", place, maxShelf)
		}
		return err
	})
	return shelf, err
}

// opener is LoadOptions.Open, for paths under the shelf's name.
func (shelf Shelf) opener() func(file string) (string, error) {
	return func(file string) (string, error) {
		inside, _ := filepath.Rel(shelf.Name, file) // a path elsewhere is not among the files
		if !slices.Contains(shelf.Files, filepath.ToSlash(inside)) {
			return "", fmt.Errorf("%s: %w", file, fs.ErrNotExist)
		}
		return shelf.Open(filepath.ToSlash(inside))
	}
}

func isWeights(file string) bool {
	return slices.ContainsFunc(formats, func(f format) bool { return f.weights == path.Base(file) })
}

// LoadSet finds the autoencoders of some sites on a shelf, by their folders' names or
// else their settings. Without sites it takes all. A shelf that has none but a zip
// archive, as Marks et al. publish theirs, stands for that.
func LoadSet(m *nn.Model, shelf Shelf, sites []string, o LoadOptions) (*Set, error) {
	var weights, archives []string
	for _, file := range shelf.Files {
		if isWeights(file) {
			weights = append(weights, file)
		} else if path.Ext(file) == ".zip" {
			archives = append(archives, file)
		}
	}
	if weights == nil && len(archives) == 1 {
		return loadArchive(m, shelf, archives[0], sites, o)
	} else if weights == nil {
		return nil, fmt.Errorf("%s holds no autoencoders, and %d zip archives: name a folder of them, or one archive", shelf.Name, len(archives))
	}
	o.Open = shelf.opener()
	wanted := func(site string) int {
		return slices.IndexFunc(sites, func(s string) bool { return canonical(s) == canonical(site) })
	}
	var found []*SAE
	from := map[string]string{}
	for _, file := range weights {
		name := nameOfFolder(m, shelf.Name+"/"+path.Dir(file))
		if name != "" && sites != nil && !slices.ContainsFunc(sites, func(site string) bool { return mayBeOneSite(name, site) }) {
			continue
		}
		s, err := loadFor(m, filepath.Join(shelf.Name, file), name, o)
		if err != nil {
			return nil, err
		} else if i := wanted(s.Site); i >= 0 {
			s.Site = sites[i]
		} else if sites != nil {
			continue
		}
		if other, twice := from[canonical(s.Site)]; twice {
			return nil, fmt.Errorf("%s has two autoencoders for %s, in %q and %q: name a folder that has one for each site", shelf.Name, s.Site, path.Dir(other), path.Dir(file))
		}
		found, from[canonical(s.Site)] = append(found, s), file
	}
	for _, site := range sites {
		if from[canonical(site)] == "" {
			return nil, fmt.Errorf("%s has no autoencoder for %s: choose sites that it has", shelf.Name, site)
		}
	}
	return NewSet(m, found...)
}

// loadFor loads an autoencoder for a model, from a folder that may have the name of a site.
func loadFor(m *nn.Model, path, folder string, o LoadOptions) (*SAE, error) {
	s, err := Load(path, o)
	switch {
	case err != nil:
		return nil, err
	case s.Site == "":
		s.named(folder)
		s.origin.unsure = true
	case folder != "" && !mayBeOneSite(folder, cmp.Or(s.origin.name, s.Site)):
		return nil, fmt.Errorf("%s was trained on %s, but its folder stands for %s", path, s.Site, usualSite(folder))
	}
	if hasSite(m)(folder) && s.origin.unsure && !strings.HasSuffix(folder, ".hook_out") { // loupe's own name settles it
		s.named(folder)
		s.origin.unsure = false
	}
	if s, err = s.On(m); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// nameOfFolder is the name, by any tool, of the site that a folder's path stands for, if any.
func nameOfFolder(m *nn.Model, dir string) string {
	parts := strings.Split(filepath.ToSlash(dir), "/")
	for _, name := range slices.Backward(parts[max(0, len(parts)-2):]) {
		if hasSite(m)(name) || sitesNamed(name) != nil {
			return name
		} else if found := dictionaryPart.FindStringSubmatch(name); found != nil {
			return moduleOutput(found[2], found[1])
		} else if name == "embed" {
			return "hook_embed"
		}
	}
	return ""
}

// loadArchive unpacks only the files that are read, under names of its own.
func loadArchive(m *nn.Model, outer Shelf, file string, sites []string, o LoadOptions) (*Set, error) {
	local, err := outer.Open(file)
	if err != nil {
		return nil, err
	}
	archive, err := zip.OpenReader(local)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	defer func() { _ = archive.Close() }()
	dir, err := os.MkdirTemp("", "loupe-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	shelf := Shelf{Name: path.Base(file), Open: func(member string) (string, error) {
		in, err := archive.Open(member)
		if err != nil {
			return "", err
		}
		unpacked := filepath.Join(dir, path.Base(member)) // the next autoencoder's takes its place
		out, err := os.Create(unpacked)
		if err != nil {
			return "", cmp.Or(err, in.Close())
		}
		_, err = io.Copy(out, in) // it fails past the size that the archive states
		return unpacked, cmp.Or(err, in.Close(), out.Close())
	}}
	for _, f := range archive.File {
		if f.UncompressedSize64 > maxUnpacked {
			return nil, fmt.Errorf("%s: %.80q unpacks to over %d GB", file, f.Name, maxUnpacked>>30)
		} else if fs.ValidPath(f.Name) && path.Ext(f.Name) != ".zip" && !strings.HasPrefix(f.Name, "__MACOSX/") {
			shelf.Files = append(shelf.Files, f.Name)
		}
	}
	return LoadSet(m, shelf, sites, o)
}
