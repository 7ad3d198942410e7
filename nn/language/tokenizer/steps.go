package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dlclark/regexp2"
	"golang.org/x/text/unicode/norm"
)

// step is any normaliser, pre-tokenizer, post-processor or decoder in tokenizer.json.
type step struct {
	Type                                             string
	Normalizers, Pretokenizers, Processors, Decoders []*step

	Pattern                                 struct{ String, Regex string }
	Content, Prepend, Replacement, Behavior string
	Invert                                  bool
	Start, Stop                             int
	Split                                   *bool
	PrependScheme                           string `json:"prepend_scheme"`
	AddPrefixSpace                          *bool  `json:"add_prefix_space"`
	UseRegex                                *bool  `json:"use_regex"`
	IndividualDigits                        bool   `json:"individual_digits"`

	CleanText    *bool `json:"clean_text"`
	Chinese      *bool `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    *bool
	CharsMap     []byte `json:"precompiled_charsmap"`

	Cls, Sep      [2]any // a token's text and id
	Single        []struct{ SpecialToken *struct{ ID string } }
	Pair          []struct{ SpecialToken, Sequence *templateItem }
	SpecialTokens map[string]struct{ IDs []int } `json:"special_tokens"`
}

type templateItem struct {
	ID   string
	Type int `json:"type_id"`
}

// flat opens sequences.
func (s *step) flat() (steps []*step) {
	if s == nil {
		return nil
	} else if s.Type != "Sequence" {
		return []*step{s}
	}
	for _, inner := range slices.Concat(s.Normalizers, s.Pretokenizers, s.Processors, s.Decoders) {
		steps = append(steps, inner.flat()...)
	}
	return steps
}

func unlessFalse(flag *bool) bool { return flag == nil || *flag }

// scheme says where Metaspace puts a space first: "always", "first" or "never".
func (s *step) scheme() string {
	if !unlessFalse(s.AddPrefixSpace) {
		return "never"
	}
	return cmp.Or(s.PrependScheme, "always")
}

func (t *Tokenizer) readNormalisers(steps []*step) error {
	for _, s := range steps {
		var normalise func(span) span
		switch forms, named := map[string][2]norm.Form{
			"NFC": {norm.NFC, norm.NFD}, "NFD": {norm.NFD, norm.NFD}, "NFKC": {norm.NFKC, norm.NFKD}, "NFKD": {norm.NFKD, norm.NFKD},
		}[s.Type]; {
		case named:
			normalise = unicodeForm(forms[0], forms[1])
		case s.Type == "BertNormalizer":
			t.normalisers = append(t.normalisers, bertNormalisers(s)...)
			continue
		case s.Type == "Lowercase":
			normalise = lowercase
		case s.Type == "Precompiled":
			var err error
			if normalise, err = precompiled(s.CharsMap); err != nil {
				return err
			}
		case s.Type == "Prepend":
			normalise = func(text span) span { return text.prefixed(s.Prepend) }
		case s.Type == "Replace" && s.Pattern.String != "":
			normalise = func(text span) span { return text.replaced(s.Pattern.String, s.Content) }
		case s.Type == "Replace":
			return errors.New(`the normalizer "Replace" is not supported with a Regex`)
		default:
			return fmt.Errorf("the normalizer %q is not supported", s.Type)
		}
		t.normalisers = append(t.normalisers, normalise)
	}
	return nil
}

// The files' patterns are for Oniguruma. Its nested and intersected classes would compile here, and mean something else.
var escaped, nestedClass = regexp.MustCompile(`\\.`), regexp.MustCompile(`\[[^\]]*(?:\[|&&)`)

func (t *Tokenizer) readSplitters(steps []*step) error {
	for _, s := range steps {
		if t.model.byteLevel {
			return fmt.Errorf("the pre_tokenizer %q is not supported after ByteLevel", s.Type)
		}
		switch s.Type {
		case "ByteLevel":
			t.model.byteLevel = true
			if unlessFalse(s.AddPrefixSpace) {
				t.splitters = append(t.splitters, spacer(" ", "always"))
			}
			if unlessFalse(s.UseRegex) {
				t.splitters = append(t.splitters, splitGPT2)
			}
		case "Metaspace":
			t.splitters = append(t.splitters, spacer(s.Replacement, s.scheme()))
			if unlessFalse(s.Split) {
				t.splitters = append(t.splitters, splitAt(findText(s.Replacement), "MergedWithNext"))
			}
		case "WhitespaceSplit":
			t.splitters = append(t.splitters, splitAt(findRunes(unicode.IsSpace), "Removed"))
		case "BertPreTokenizer":
			t.splitters = append(t.splitters, splitAt(findRunes(unicode.IsSpace), "Removed"), splitAt(findRunes(isPunctuation), "Isolated"))
		case "Digits":
			t.splitters = append(t.splitters, splitAt(findRunes(unicode.IsNumber), map[bool]string{true: "Isolated", false: "Contiguous"}[s.IndividualDigits]))
		case "Split":
			find := findText(s.Pattern.String)
			if s.Pattern.Regex != "" {
				if nestedClass.MatchString(escaped.ReplaceAllString(s.Pattern.Regex, "_")) {
					return errors.New("a Split pattern with a class inside another is not supported")
				}
				pattern, err := regexp2.Compile(s.Pattern.Regex, regexp2.Multiline)
				if err != nil {
					return fmt.Errorf("the Split pattern is not supported: %w", err)
				}
				find = findPattern(pattern)
			}
			split := splitAt(find, s.Behavior)
			if split == nil || s.Invert {
				return fmt.Errorf("a Split with behavior %q and invert %t is not supported", s.Behavior, s.Invert)
			}
			t.splitters = append(t.splitters, split)
		default:
			return fmt.Errorf("the pre_tokenizer %q is not supported", s.Type)
		}
	}
	return nil
}

// spacer writes spaces as mark, and puts one first where the scheme asks and there is none.
func spacer(mark, scheme string) splitter {
	return func(s span, word func(span)) {
		if s = s.replaced(" ", mark); !strings.HasPrefix(s.text, mark) && (scheme == "always" || scheme == "first" && s.first) {
			s = s.prefixed(mark)
		}
		if s.text != "" {
			word(s)
		}
	}
}

// readDecoder gives the function from a token's spelling to its bytes, less the alphabet of a byte-level model.
func (t *Tokenizer) readDecoder(steps []*step) (func(string) string, error) {
	if t.model.wordPiece != nil {
		t.stripsSpace = true
		return t.model.wordPiece.spelling, nil
	}
	var replacements []string
	bytes := false
	for _, s := range steps {
		switch {
		case s.Type == "ByteLevel" && t.model.byteLevel, s.Type == "Fuse":
		case s.Type == "ByteFallback":
			bytes = true
		case s.Type == "Replace" && s.Pattern.String != "":
			replacements = append(replacements, s.Pattern.String, s.Content)
		case s.Type == "Metaspace" && s.Replacement != "":
			replacements, t.stripsSpace = append(replacements, s.Replacement, " "), s.scheme() != "never"
		case s.Type == "Strip" && s.Content == " " && s.Start <= 1 && s.Stop == 0:
			t.stripsSpace = s.Start == 1
		default:
			return nil, fmt.Errorf("the decoder %q is not supported, or not with these settings", s.Type)
		}
	}
	replacer := strings.NewReplacer(replacements...)
	return func(text string) string {
		if t.model.byteLevel {
			return text
		} else if bytes && len(text) == 6 && text[:3] == "<0x" && text[5] == '>' {
			if b, err := strconv.ParseUint(text[3:5], 16, 8); err == nil {
				return string([]byte{byte(b)})
			}
		}
		return replacer.Replace(text)
	}, nil
}

// readTemplate takes from the post-processor the tokens that go before and after a text.
func (t *Tokenizer) readTemplate(steps []*step) error {
	for _, s := range steps {
		switch s.Type {
		case "ByteLevel", "TemplateProcessing":
		case "BertProcessing", "RobertaProcessing":
			first, _ := s.Cls[0].(string)
			last, _ := s.Sep[0].(string)
			if t.BOS, t.Closing, t.AddsBOS = t.addedID(first), t.addedID(last), true; min(t.BOS, t.Closing) < 0 {
				return fmt.Errorf("it puts texts between %.40q and %.40q, which are not both special tokens", first, last)
			}
			t.Between, t.Segments = 2, false
			if s.Type == "BertProcessing" {
				t.Between, t.Segments = 1, true
			}
		default:
			return fmt.Errorf("the post_processor %q is not supported", s.Type)
		}
		for i, item := range s.Single {
			if item.SpecialToken == nil {
				continue
			}
			switch ids := s.SpecialTokens[item.SpecialToken.ID].IDs; {
			case len(ids) != 1 || t.Piece(ids[0]) == "" || i > 0 && (i != 2 || !t.AddsBOS):
				return fmt.Errorf("a TemplateProcessing that adds %q there is not supported, only one token before the text, and then one after", item.SpecialToken.ID)
			case i == 0:
				t.BOS, t.AddsBOS = ids[0], true
			default:
				t.Closing = ids[0]
				t.readPair(s, item.SpecialToken.ID)
			}
		}
	}
	return nil
}

// readPair takes a template for pairs if it has BERT's form or RoBERTa's.
func (t *Tokenizer) readPair(s *step, closing string) {
	var form strings.Builder
	for _, item := range s.Pair[min(1, len(s.Pair)):] {
		if item.Sequence != nil {
			fmt.Fprint(&form, item.Sequence.ID, item.Sequence.Type)
		} else if item.SpecialToken != nil && item.SpecialToken.ID == closing {
			fmt.Fprint(&form, "|", item.SpecialToken.Type)
		} else {
			return
		}
	}
	t.Between = map[string]int{"A0|0B1|1": 1, "A0|0B0|0": 1, "A0|0|0B0|0": 2}[form.String()]
	t.Segments = form.String() == "A0|0B1|1"
}

// addedID is the id of an added token, or -1.
func (t *Tokenizer) addedID(text string) int {
	if id, ok := t.added[text]; ok {
		return id
	}
	return -1
}
