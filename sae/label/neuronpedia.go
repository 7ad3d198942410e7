package label

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"loupe/sae"
)

// explanation is one of Neuronpedia's. Its layer names a dictionary, as in "6-res-jb", and its index may be a string.
type explanation struct {
	Layer       string      `json:"layer"`
	Index       json.Number `json:"index"`
	Description string      `json:"description"`
	Model       string      `json:"explanationModelName"`
}

// maxExplanations is the most bytes of a file of them, unpacked. Neuronpedia's hold an embedding of each.
const maxExplanations = 4 << 30

// readExplanations takes a JSON list, or a record on each line, perhaps gzipped.
func readExplanations(path string) (all []explanation, _ error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	var in io.Reader = f
	if strings.HasSuffix(path, ".gz") {
		if in, err = gzip.NewReader(f); err != nil {
			return nil, err
		}
	}
	text := bufio.NewReader(transform.NewReader(io.LimitReader(in, maxExplanations), unicode.BOMOverride(transform.Nop)))
	start, _ := text.Peek(64) // a shorter file gives what it has
	list := strings.HasPrefix(strings.TrimSpace(string(start)), "[")
	decoder := json.NewDecoder(text)
	if list {
		_, _ = decoder.Token() // the bracket
	}
	for decoder.More() {
		var e explanation
		if err := decoder.Decode(&e); err != nil {
			return nil, fmt.Errorf("record %d: %w", len(all)+1, err)
		}
		all = append(all, e)
	}
	if _, err := decoder.Token(); err != nil && (list || !errors.Is(err, io.EOF)) {
		return nil, fmt.Errorf("it is cut short: %w", err)
	}
	return all, nil
}

var blockNumber = regexp.MustCompile(`^(?:blocks\.)?(\d+)`)

func blockOf(name string) string {
	if m := blockNumber.FindStringSubmatch(name); m != nil {
		return m[1]
	}
	return ""
}

// Import suggests Neuronpedia's explanations to the dictionaries of their blocks, and counts those taken.
// A feature gets its first. Nothing is changed unless the whole file suits them.
func Import(path string, dictionaries []*sae.SAE) (taken int, _ error) {
	all, err := readExplanations(path)
	if err != nil {
		return 0, fmt.Errorf("cannot read explanations from %s: %w", path, err)
	}
	byBlock, layers := map[string]*sae.SAE{}, map[string]string{}
	for _, s := range dictionaries {
		if byBlock[blockOf(s.Site)] != nil {
			return 0, errors.New("explanations name only a block, and two of these dictionaries share one: import them into one autoencoder at a time")
		}
		byBlock[blockOf(s.Site)] = s
	}
	type place struct {
		s       *sae.SAE
		feature int
	}
	found := map[place]explanation{}
	for i, e := range all {
		block := blockOf(e.Layer)
		s := cmp.Or(byBlock[block], byBlock[""])
		if s == nil || e.Description == "" {
			continue
		} else if layers[s.Site] = cmp.Or(layers[s.Site], e.Layer); layers[s.Site] != e.Layer {
			return 0, fmt.Errorf("%s explains both %.60q and %.60q: keep the records of one", path, layers[s.Site], e.Layer)
		}
		feature, err := strconv.Atoi(e.Index.String())
		if err := cmp.Or(err, s.CheckFeatures(feature)); err != nil {
			return 0, fmt.Errorf("%s is for another dictionary: record %d: %w", path, i+1, err)
		} else if _, has := found[place{s, feature}]; !has {
			found[place{s, feature}] = e
		}
	}
	if len(found) == 0 {
		return 0, fmt.Errorf("none of the %d records in %s has a description, and the layer of one of these dictionaries", len(all), path)
	}
	for p, e := range found {
		if p.s.Suggest(p.feature, tidy(e.Description), sae.Source{By: cmp.Or(tidy(e.Model), "an unnamed model") + ", through Neuronpedia"}) {
			taken++
		}
	}
	return taken, nil
}
