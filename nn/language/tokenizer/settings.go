package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// settings is what transformers takes from the files beside tokenizer.json.
type settings struct {
	Class          string `json:"tokenizer_class"`
	Legacy         bool
	AddPrefixSpace *bool                 `json:"add_prefix_space"`
	SplitSpecial   bool                  `json:"split_special_tokens"`
	Lowercase      *bool                 `json:"do_lower_case"`
	Chinese        *bool                 `json:"tokenize_chinese_chars"`
	StripAccents   *bool                 `json:"strip_accents"`
	Added          map[string]addedToken `json:"added_tokens_decoder"`
	Template       json.RawMessage       `json:"chat_template"`

	named    map[string]string // bos_token and the like
	specials []addedToken      // those, and the ones with no name; none has its id yet
}

const (
	endOfText = "<|endoftext|>"
	qwenWords = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// The class of a model whose files name none, and each class's own special tokens.
var (
	classes = map[string]string{"gpt2": "GPT2Tokenizer", "gpt_neox": "GPTNeoXTokenizer", "gemma2": "GemmaTokenizer",
		"gemma3": "GemmaTokenizer", "gemma3_text": "GemmaTokenizer", "qwen2": "Qwen2Tokenizer", "qwen3": "Qwen2Tokenizer", "qwen3_moe": "Qwen2Tokenizer",
		"bert": "BertTokenizer", "distilbert": "BertTokenizer", "roberta": "RobertaTokenizer", "xlm-roberta": "XLMRobertaTokenizer"}
	robertaTokens = map[string]string{"bos_token": "<s>", "eos_token": "</s>", "cls_token": "<s>", "sep_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>"}
	classTokens   = map[string]map[string]string{
		"GPT2Tokenizer":    {"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText},
		"GPTNeoXTokenizer": {"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText, "pad_token": "<|padding|>"},
		"Qwen2Tokenizer":   {"eos_token": endOfText, "unk_token": endOfText, "pad_token": endOfText},
		"BertTokenizer":    {"cls_token": "[CLS]", "sep_token": "[SEP]", "unk_token": "[UNK]", "pad_token": "[PAD]", "mask_token": "[MASK]"},
		"RobertaTokenizer": robertaTokens, "XLMRobertaTokenizer": robertaTokens,
		"LlamaTokenizer": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
		"GemmaTokenizer": {"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>"},
	}
)

func readSettings(files map[string][]byte, config []byte) (s settings, _ error) {
	if err := json.Unmarshal(files[FileNames[1]], &s); files[FileNames[1]] != nil && err != nil {
		return s, fmt.Errorf("%s: %w", FileNames[1], err)
	}
	s.Class = strings.TrimSuffix(cmp.Or(s.Class, gjson.GetBytes(config, "tokenizer_class").Str, classes[gjson.GetBytes(config, "model_type").Str]), "Fast")
	if s.Class == "DistilBertTokenizer" || files[FileNames[0]] == nil {
		s.Class = "BertTokenizer"
	}
	values := map[string]gjson.Result{}
	for name, text := range classTokens[s.Class] {
		values[name] = gjson.Result{Type: gjson.String, Str: text}
	}
	maps.Insert(values, keysOf(files[FileNames[1]]))
	if older := files[FileNames[2]]; s.Added == nil && older != nil {
		if err := json.Unmarshal(older, new(map[string]any)); err != nil {
			return s, fmt.Errorf("%s: %w", FileNames[2], err)
		}
		maps.Insert(values, keysOf(older))
	}
	s.named = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if strings.HasSuffix(name, "_token") {
			s.addSpecial(name, values[name])
		} else if name == "extra_special_tokens" || name == "additional_special_tokens" {
			for name, token := range values[name].ForEach { // a list, or an object that names them
				s.addSpecial(name.Str, token)
			}
		}
	}
	return s, nil
}

func keysOf(object []byte) iter.Seq2[string, gjson.Result] {
	return maps.All(gjson.ParseBytes(object).Map())
}

// addSpecial takes a token written as a string, or as an object with its flags.
func (s *settings) addSpecial(name string, value gjson.Result) {
	token := addedToken{Content: value.Str}
	if value.IsObject() && json.Unmarshal([]byte(value.Raw), &token) != nil || token.Content == "" {
		return
	}
	token.Special = true
	if name != "" {
		s.named[name] = token.Content
	}
	s.specials = append(s.specials, token)
}

// asTransformersDoes replaces the steps that the tokenizer classes of transformers 5
// build for themselves. A file of another kind than its class keeps its own.
func (s settings) asTransformersDoes(d *document) {
	byteLevel := slices.ContainsFunc(d.PreTokenizer.flat(), func(s *step) bool { return s.Type == "ByteLevel" })
	between := &step{Type: "RobertaProcessing", Cls: [2]any{s.named["cls_token"]}, Sep: [2]any{s.named["sep_token"]}}
	switch {
	case s.Class == "BertTokenizer" && d.Model.Prefix != "":
		d.Normalizer = &step{Type: "BertNormalizer", Lowercase: s.Lowercase, Chinese: s.Chinese, StripAccents: s.StripAccents}
		between.Type = "BertProcessing"
		d.PreTokenizer, d.PostProcessor = &step{Type: "BertPreTokenizer"}, between
	case s.Class == "XLMRobertaTokenizer" && d.vocabulary.IsArray():
		d.Normalizer = &step{Type: "Sequence", Normalizers: slices.DeleteFunc(d.Normalizer.flat(), func(s *step) bool { return s.Type != "Precompiled" })}
		d.Decoder = &step{Type: "Metaspace", Replacement: "▁", AddPrefixSpace: s.AddPrefixSpace}
		d.PreTokenizer, d.PostProcessor = &step{Type: "Sequence", Pretokenizers: []*step{{Type: "WhitespaceSplit"}, d.Decoder}}, between
	case byteLevel && s.Class == "RobertaTokenizer":
		d.Normalizer, d.Decoder, d.PostProcessor = nil, nil, between
		d.PreTokenizer = &step{Type: "ByteLevel", AddPrefixSpace: cmp.Or(s.AddPrefixSpace, new(false))}
	case byteLevel && s.Class == "Qwen2Tokenizer":
		words := &step{Type: "Split", Behavior: "Isolated"}
		words.Pattern.Regex = qwenWords
		d.Normalizer, d.Decoder, d.Model.IgnoreMerges = &step{Type: "NFC"}, nil, false
		d.PreTokenizer = &step{Type: "Sequence", Pretokenizers: []*step{words, {Type: "ByteLevel", AddPrefixSpace: cmp.Or(s.AddPrefixSpace, new(false)), UseRegex: new(false)}}}
	case byteLevel && (s.Class == "GPT2Tokenizer" || s.Class == "GPTNeoXTokenizer"):
		d.Normalizer, d.Decoder = nil, nil
		d.PreTokenizer = &step{Type: "ByteLevel", AddPrefixSpace: cmp.Or(s.AddPrefixSpace, new(false))}
		d.Model.IgnoreMerges = false
		if s.Class == "GPTNeoXTokenizer" {
			d.Normalizer, d.PostProcessor = &step{Type: "NFC"}, nil
		}
	case !byteLevel && s.Class == "LlamaTokenizer":
		d.Normalizer = nil
		d.PreTokenizer = &step{Type: "Metaspace", Replacement: "▁", PrependScheme: "first", AddPrefixSpace: s.AddPrefixSpace, Split: new(false)}
		if s.Legacy {
			d.PreTokenizer.PrependScheme = "always"
		}
		d.Decoder = &step{Type: "Sequence", Decoders: []*step{d.PreTokenizer, {Type: "ByteFallback"}}}
		d.Model.IgnoreMerges, d.Model.ByteFallback = false, true
	case !byteLevel && s.Class == "GemmaTokenizer":
		d.Decoder = &step{Type: "Sequence", Decoders: []*step{{Type: "Metaspace", Replacement: "▁", PrependScheme: "never"}, {Type: "ByteFallback"}}}
		d.Normalizer, d.PreTokenizer = &step{Type: "Replace", Content: "▁"}, nil
		d.Normalizer.Pattern.String = " "
		d.Model.IgnoreMerges, d.Model.ByteFallback = false, true
	}
}
