package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// FileNames are the files that a tokenizer is read from. Only the first is needed.
var FileNames = []string{"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"}

// Limits: several times those of the largest vocabularies in use.
const (
	mostTokens   = 1 << 22
	largestFile  = 256 << 20
	longestAdded = 1 << 10
)

// Load reads the tokenizer in a model's folder.
func Load(dir string) (*Tokenizer, error) {
	files := map[string][]byte{}
	for i, name := range FileNames {
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) && i > 0 {
			continue
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s has no tokenizer.json, which transformers writes with tokenizer.save_pretrained", dir)
		} else if err == nil && (!info.Mode().IsRegular() || info.Size() > largestFile) {
			return nil, fmt.Errorf("%s is not a file of at most %d MB", path, largestFile>>20)
		}
		if files[name], err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	return Parse(files)
}

// document is tokenizer.json.
type document struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *step
	PreTokenizer  *step `json:"pre_tokenizer"`
	PostProcessor *step `json:"post_processor"`
	Decoder       *step
	Model         struct {
		Type         string
		Vocab        json.RawMessage
		Merges       []pair
		Dropout      float64
		Unknown      *string `json:"unk_token"`
		Prefix       string  `json:"continuing_subword_prefix"`
		Suffix       string  `json:"end_of_word_suffix"`
		FuseUnknown  bool    `json:"fuse_unk"`
		ByteFallback bool    `json:"byte_fallback"`
		IgnoreMerges bool    `json:"ignore_merges"`
	}
}

// pair is a merge, written as "a b" or as ["a", "b"].
type pair [2]string

func (p *pair) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[2]string)(p))
	}
	var both string
	err := json.Unmarshal(data, &both)
	p[0], p[1], _ = strings.Cut(both, " ")
	return err
}

// settings is tokenizer_config.json, over special_tokens_map.json.
type settings struct {
	Class          string `json:"tokenizer_class"`
	Legacy         bool
	AddPrefixSpace *bool                 `json:"add_prefix_space"`
	Added          map[string]addedToken `json:"added_tokens_decoder"`
	BOS            tokenName             `json:"bos_token"`
	EOS            tokenName             `json:"eos_token"`
	Unknown        tokenName             `json:"unk_token"`
	Pad            tokenName             `json:"pad_token"`
	Template       json.RawMessage       `json:"chat_template"`
}

// tokenName is written as a string, or as an object with a content.
type tokenName string

func (n *tokenName) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, &struct{ Content *string }{(*string)(n)})
	}
	return json.Unmarshal(data, (*string)(n))
}

// Parse makes a tokenizer from the contents of FileNames.
func Parse(files map[string][]byte) (*Tokenizer, error) {
	var d document
	var s settings
	if err := json.Unmarshal(files[FileNames[0]], &d); err != nil {
		return nil, fmt.Errorf("%s: %w", FileNames[0], err)
	}
	for _, name := range []string{FileNames[2], FileNames[1]} {
		if err := json.Unmarshal(files[name], &s); files[name] != nil && err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	t := &Tokenizer{files: files, special: map[int]bool{}}
	if err := t.build(&d, s); err != nil {
		return nil, fmt.Errorf("%s: %w", FileNames[0], err)
	}
	return t, nil
}

func (t *Tokenizer) build(d *document, s settings) error {
	switch m := d.Model; {
	case m.Type != "BPE" && (m.Type != "" || m.Merges == nil):
		return fmt.Errorf("the model %q is not supported, only BPE", m.Type)
	case m.Dropout != 0:
		return errors.New("BPE with dropout is not supported")
	case m.Prefix != "" || m.Suffix != "":
		return errors.New("BPE with continuing_subword_prefix or end_of_word_suffix is not supported")
	}
	var vocabulary map[string]int32
	if err := json.Unmarshal(d.Model.Vocab, &vocabulary); err != nil {
		return fmt.Errorf("its vocab: %w", err)
	}
	normalisers, splitters := s.asTransformersDoes(d.Normalizer.flat(), d.PreTokenizer.flat())
	if err := errors.Join(t.readNormalisers(normalisers), t.readSplitters(splitters)); err != nil {
		return err
	}
	decode, err := t.readDecoder(d.Decoder.flat())
	if err != nil {
		return err
	}
	if err := t.readModel(d, vocabulary, decode); err != nil {
		return err
	}
	if err := t.readAdded(d.AddedTokens, s, vocabulary, decode); err != nil {
		return err
	}
	if err := t.readTemplate(d.PostProcessor.flat()); err != nil {
		return err
	}
	t.chat = chat{file: t.files[FileNames[3]], setting: s.Template, unknown: string(s.Unknown), pad: string(s.Pad)}
	return nil
}

func (t *Tokenizer) setPiece(id int, piece string) error {
	if id < 0 || id >= mostTokens {
		return fmt.Errorf("the token %q has the id %d, but ids run from 0 to %d", piece, id, mostTokens-1)
	}
	if id >= len(t.pieces) {
		t.pieces = append(t.pieces, make([]string, id+1-len(t.pieces))...)
	}
	t.pieces[id] = piece
	return nil
}

func (t *Tokenizer) readModel(d *document, vocabulary map[string]int32, decode func(string) string) error {
	m := &t.model
	m.ids, m.merges = make(map[string]int32, len(vocabulary)), make(map[[2]int32]merge, len(d.Model.Merges))
	m.wholeWords, m.fuseUnknown, m.unknown = d.Model.IgnoreMerges, d.Model.FuseUnknown, -1
	for text, id := range vocabulary {
		if err := t.setPiece(int(id), decode(text)); err != nil {
			return err
		}
		if !m.byteLevel {
			m.ids[text] = id
		} else if bytes, ok := unspelt(text); ok {
			m.ids[bytes] = id
		}
	}
	for b := range m.bytes {
		id, ok := vocabulary[string(alphabet[b])]
		if !m.byteLevel {
			id, ok = vocabulary[fmt.Sprintf("<0x%02X>", b)]
		}
		if m.bytes[b] = id; !ok || !m.byteLevel && !d.Model.ByteFallback {
			m.bytes[b] = -1
		}
	}
	if name := d.Model.Unknown; name != nil {
		if id, ok := vocabulary[*name]; ok {
			m.unknown = id
		}
	}
	for rank, p := range d.Model.Merges {
		var ids [3]int32
		for i, text := range [...]string{p[0], p[1], p[0] + p[1]} {
			var ok bool
			if ids[i], ok = vocabulary[text]; !ok {
				return fmt.Errorf("merge %d needs the token %q, which its vocab lacks", rank, text)
			}
		}
		m.merges[[2]int32{ids[0], ids[1]}] = merge{int32(rank), ids[2]}
	}
	return nil
}

func (t *Tokenizer) readAdded(listed []addedToken, s settings, vocabulary map[string]int32, decode func(string) string) error {
	added := map[string]addedToken{}
	for _, key := range slices.Sorted(maps.Keys(s.Added)) {
		token := s.Added[key]
		var err error
		if token.ID, err = strconv.Atoi(key); err != nil {
			return fmt.Errorf("added_tokens_decoder has the id %q", key)
		}
		listed = append(listed, token)
	}
	for _, token := range listed {
		added[token.Content] = token
	}
	special := func(names ...tokenName) int {
		for _, name := range names {
			if _, ok := added[string(name)]; !ok {
				id, ok := vocabulary[string(name)]
				if !ok || name == "" {
					continue
				}
				added[string(name)] = addedToken{ID: int(id), Content: string(name), Special: true}
			}
			return added[string(name)].ID
		}
		return -1
	}
	t.BOS, t.EOS = special(s.BOS), special(s.EOS)
	special(s.Unknown)
	special(s.Pad)
	for _, text := range slices.Sorted(maps.Keys(added)) {
		token, piece := added[text], text
		if len(text) > longestAdded {
			return fmt.Errorf("an added token has %d bytes, and may have %d", len(text), longestAdded)
		}
		if !t.model.byteLevel {
			piece = decode(text)
		}
		if err := t.setPiece(token.ID, cmp.Or(piece, text)); err != nil {
			return err
		}
		if t.special[token.ID] = token.Special; token.Normalized {
			t.normalised.add(t.normalise(span{text: text}).text, token)
		} else {
			t.raw.add(text, token)
		}
	}
	return nil
}

// Bytes is a tokenizer whose ids are the bytes themselves, and 256 for BOS and EOS.
func Bytes() *Tokenizer {
	vocabulary := map[string]int{"<|endoftext|>": 256}
	for b, r := range alphabet {
		vocabulary[string(r)] = b
	}
	listed, _ := json.Marshal(vocabulary) // a map of numbers always encodes
	const byteLevel = `{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": true}`
	t, err := Parse(map[string][]byte{
		FileNames[0]: fmt.Appendf(nil, `{"version": "1.0", "added_tokens": [], "pre_tokenizer": %s, "decoder": %[1]s,
"model": {"type": "BPE", "merges": [], "vocab": %s}}`, byteLevel, listed),
		FileNames[1]: []byte(`{"tokenizer_class": "GPT2Tokenizer", "bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>",
"chat_template": "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"}`),
	})
	if err != nil {
		panic(err)
	}
	return t
}
