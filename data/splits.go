package data

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// The names that Hugging Face's datasets library takes for splits, and the files that it takes for no data.
var (
	splitWords = map[string]string{
		"train": "train", "training": "train",
		"validation": "validation", "valid": "validation", "dev": "validation", "val": "validation",
		"test": "test", "testing": "test", "eval": "test", "evaluation": "test",
	}
	shard       = regexp.MustCompile(`^(\w+)-\d{5}-of-\d{5}`)
	wordBreaks  = regexp.MustCompile(`[-._ 0-9]+`)
	descriptive = []string{"config.json", infoFile, "dataset_infos.json", "dataset_dict.json"}
)

// Split gives train, validation or test for a word that means one of them, and otherwise "".
func Split(word string) string { return splitWords[fold(word)] }

// addSplit adds the column "split", unless there is one.
func (t *Table) addSplit(split string) {
	if split != "" && !hasAll(t.Columns(), []string{"split"}) {
		t.columns = append(t.columns, column{name: "split", cells: slices.Repeat([]string{split}, t.rows)})
	}
}

// splitNamed gives the split that a file's or folder's name says, or "".
func splitNamed(name string) string {
	name = strings.ToLower(name)
	if m := shard.FindStringSubmatch(name); m != nil && splitWords[m[1]] == "" {
		return m[1]
	}
	for _, word := range wordBreaks.Split(name, -1) {
		if split, ok := splitWords[word]; ok {
			return split
		}
	}
	return ""
}

// splitOf gives a file's split, and its subset: the folder above whatever names the split.
func splitOf(name string) (split, subset string) {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		if split := splitNamed(part); split != "" {
			return split, path.Join(parts[:i]...)
		}
	}
	return "", path.Join(parts[:len(parts)-1]...)
}

// chooseFiles keeps the data files of one format, so that copies in another are not read twice.
func chooseFiles(source string, names []string) (chosen, notes []string, err error) {
	byFormat := map[string][]string{}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if !strings.Contains("/"+name, "/.") && !strings.Contains("/"+name, "/__") && !slices.Contains(descriptive, path.Base(name)) {
			byFormat[format(name)] = append(byFormat[format(name)], name)
		}
	}
	for _, ending := range formats {
		if found := byFormat[ending]; chosen == nil {
			chosen = found
		} else if len(found) > 0 {
			notes = append(notes, fmt.Sprintf("%s: its %s files are read, and not its %d in %s", source, format(chosen[0]), len(found), ending))
		}
	}
	if chosen == nil {
		return nil, nil, fmt.Errorf("%s has no file that ends in %s", source, strings.Join(formats, ", "))
	}
	subsets, named, unnamed := map[string]bool{}, "", ""
	for _, name := range chosen {
		split, subset := splitOf(name)
		subsets[path.Join(source, subset)] = true
		if split == "" {
			unnamed = name
		} else {
			named = name
		}
	}
	if all := slices.Sorted(maps.Keys(subsets)); len(all) > 1 {
		return nil, nil, fmt.Errorf("%s has %d subsets; name one, such as %s", source, len(all), strings.Join(all[:min(len(all), 8)], ", "))
	} else if named != "" && unnamed != "" {
		return nil, nil, fmt.Errorf("%s: the name of %s says its split, and that of %s does not; rename it, or give one file", source, named, unnamed)
	}
	return chosen, notes, nil
}

// readParts joins the data files among names, each of which fetch puts on disk.
func readParts(ctx context.Context, source string, names, needed []string, fetch func(name string) (string, error)) (*Table, error) {
	chosen, notes, err := chooseFiles(source, names)
	if err != nil {
		return nil, err
	}
	parts, cells := []*Table{{Notes: notes}}, 0
	for _, name := range chosen {
		local, err := fetch(name)
		if err != nil {
			return nil, err
		}
		part, err := readFile(path.Join(source, name), local, slices.DeleteFunc(slices.Clone(needed), func(name string) bool { return fold(name) == "split" }))
		if err != nil {
			return nil, err
		}
		split, _ := splitOf(name)
		part.addSplit(split)
		parts, cells = append(parts, part), cells+part.cells()
		if cells > MostCells {
			return nil, tooMany(source)
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	t, err := join(source, parts)
	if err != nil || !slices.Contains(names, infoFile) {
		return t, err
	}
	local, err := fetch(infoFile)
	if err != nil {
		return nil, err
	}
	info, err := readText(infoFile, local)
	if err == nil {
		info, err = standard(info)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path.Join(source, infoFile), err)
	}
	t.nameClasses(gjson.Get(info, "features"))
	return t, nil
}

// infoFile may name the classes of the files beside it.
const infoFile = "dataset_info.json"
