package tokenizer

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"loupe/nn/hub"
	"loupe/nn/language/chat"
)

// expected is what testdata/styles.py recorded of transformers, mostly as digests.
var expected = func() (e struct {
	Texts      []string
	Chat       []Message
	Tokenizers map[string]struct {
		Texts, Decoded, Corpus, Chat string
		BOS, Closing                 int
	}
},
) {
	data, err := os.ReadFile("testdata/expected.json")
	if err != nil || json.Unmarshal(data, &e) != nil {
		panic(err)
	}
	return e
}()

func digest(value any) string {
	data, _ := json.Marshal(value)
	return fmt.Sprintf("%x", sha256.Sum256(data))[:8]
}

// open loads one of testdata's styles, or a published tokenizer.
func open(t testing.TB, name string) *Tokenizer {
	dir := filepath.Join("testdata", name)
	if strings.Contains(name, "/") {
		if os.Getenv("LOUPE_DOWNLOADS") == "" {
			t.Skip("it needs a download: set LOUPE_DOWNLOADS=1")
		}
		repo, err := hub.New(os.Getenv).Open(name, hub.Model)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range FileNames {
			if _, err := repo.File(t.Context(), file); err != nil && !errors.Is(err, hub.ErrNoFile) {
				t.Fatal(err)
			}
		}
		dir = repo.Dir()
	}
	tok, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func TestTextsAndChatsMatchTransformers(t *testing.T) {
	for name, want := range expected.Tokenizers {
		t.Run(name, func(t *testing.T) {
			tok := open(t, name)
			var decoded [][]int
			for i, ids := range tok.EncodeAll(expected.Texts) {
				if digest(ids)[:4] != want.Texts[5*i:][:4] {
					t.Fatalf("%+q gave %v", expected.Texts[i], ids)
				}
				decoded = append(decoded, []int{})
				for _, b := range []byte(tok.Decode(ids)) {
					decoded[i] = append(decoded[i], int(b))
				}
				checkOffsets(t, tok, expected.Texts[i])
			}
			// Metaspace also drops later spaces of a first token, and WordPiece keeps the ## of one.
			if name != "metaspace" && tok.model.wordPiece == nil && tok.model.unigram == nil && digest(decoded) != want.Decoded {
				t.Error("the decoded texts differ")
			}
			if tok.AddsBOS != (want.BOS >= 0) || tok.AddsBOS && tok.BOS != want.BOS || tok.Closing != want.Closing {
				t.Errorf("BOS is %d, added: %t", tok.BOS, tok.AddsBOS)
			}
			if got, err := tok.Chat(expected.Chat, true, nil); got != want.Chat || (err != nil) != (got == "") {
				t.Errorf("the chat is %q, %v; want %q", got, err, want.Chat)
			}
		})
	}
}

func checkOffsets(t *testing.T, tok *Tokenizer, text string) {
	ids, spans := tok.Offsets(text)
	end := 0
	for _, s := range spans {
		if s.Start != end || s.End < s.Start {
			t.Fatalf("%q has the spans %v", text, spans)
		}
		end = s.End
	}
	if !slices.Equal(ids, tok.Encode(text)) || len(ids) > 0 && end != len(text) {
		t.Fatalf("%q has the ids %v and the spans %v", text, ids, spans)
	}
}

func corpus(t testing.TB) (texts []string) {
	paths, _ := filepath.Glob("../../../../shared/shift/data/*")
	if paths == nil {
		t.Skip("it needs ../shared/shift/data")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(append(texts, string(data)), strings.Split(string(data), "\n")...)
	}
	return texts
}

// Each file counts whole, as one long text, and line by line.
func TestTheCorpusMatchesTransformers(t *testing.T) {
	if os.Getenv("LOUPE_DOWNLOADS") == "" {
		t.Skip("it is slow, and needs downloads: set LOUPE_DOWNLOADS=1")
	}
	texts := corpus(t)
	for name, want := range expected.Tokenizers {
		t.Run(name, func(t *testing.T) {
			if digest(open(t, name).EncodeAll(texts)) != want.Corpus {
				t.Error("the ids differ")
			}
		})
	}
}

func TestOffsetsPointIntoTheOriginal(t *testing.T) {
	const text = "the  cafe\u0301 cheese"
	for _, name := range []string{"neox", "llama2", "gemma"} {
		ids, spans := open(t, name).Offsets(text)
		if last := spans[len(ids)-1]; text[last.Start:last.End] != " cheese" {
			t.Errorf("%s: the last span is %q", name, text[last.Start:last.End])
		}
	}
}

// A quadratic step would take hours on these.
func TestLongRuns(t *testing.T) {
	for _, name := range []string{"neox", "llama3", "llama2"} {
		tok := open(t, name)
		for _, unit := range []string{"e", " ", "\n ", "\u0301"} {
			text := "x" + strings.Repeat(unit, 100_000)
			if tok.Decode(tok.Encode(text)) != text {
				t.Errorf("%s changes a run of %q", name, unit)
			}
		}
	}
}

func TestWhatIsUnsupportedIsRefusedByName(t *testing.T) {
	const model = `"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []`
	for want, file := range map[string]string{
		`"WordLevel"`:         `{"model": {"type": "WordLevel", "vocab": {"a": 0}}}`,
		"unknown token":       `{"model": {"type": "Unigram", "vocab": [["a", 0]]}}`,
		"charsmap is damaged": `{"normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled"}]}, ` + model + `}}`,
		`"Whitespace"`:        `{"pre_tokenizer": {"type": "Whitespace"}, ` + model + `}}`,
		"not both special":    `{"post_processor": {"type": "RobertaProcessing"}, ` + model + `}}`,
		`"WordPiece"`:         `{"decoder": {"type": "WordPiece"}, ` + model + `}}`,
		"class inside":        `{"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[^\\s[.,]]+"}, "behavior": "Isolated"}, ` + model + `}}`,
		"dropout":             `{` + model + `, "dropout": 0.1}}`,
		`the token "b"`:       `{` + model + `, "merges": ["a b"]}}`,
		"ids run from":        `{"added_tokens": [{"id": 9999999999, "content": "b"}], ` + model + `}}`,
		"unexpected end":      `{` + model,
	} {
		if _, err := parse(map[string][]byte{"tokenizer.json": []byte(file)}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %s", err, want)
		}
	}
}

func TestToolsChooseTheirOwnTemplate(t *testing.T) {
	for _, own := range []map[string][]byte{
		{"tokenizer_config.json": []byte(`{"chat_template": [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]}`)},
		{templateFile: []byte("plain"), ToolTemplateFile: []byte("tools")},
	} {
		texts := maps.Clone(Bytes().Files())
		maps.Copy(texts, own)
		tok, err := parse(texts, nil)
		if err != nil {
			t.Fatal(err)
		}
		for want, tools := range map[string]any{"plain": nil, "tools": []any{}} {
			if got, err := tok.Write(chat.Conversation{Messages: chat.JSON(`[{"role": "user", "content": ""}]`), Tools: tools}); got != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		}
	}
}

func FuzzEncode(f *testing.F) {
	lossless, others := open(f, "llama3"), []*Tokenizer{open(f, "neox"), open(f, "digits"), open(f, "llama2")}
	for _, text := range []string{"a\n\nb", "e\u0301\xff \xe2\x96", " <left> <right> word"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) && lossless.Decode(lossless.Encode(text)) != text {
			t.Errorf("%q does not survive", text)
		}
		for _, tok := range append(others, lossless) {
			checkOffsets(t, tok, text)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(`{"normalizer": {"type": "Prepend", "prepend": "▁"}, "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
"added_tokens": [{"id": 3, "content": "b", "normalized": true}], "model": {"vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]}}`, `{"bos_token": {"content": "b"}}`)
	f.Fuzz(func(t *testing.T, file, config string) {
		if tok, err := parse(map[string][]byte{FileNames[0]: []byte(file), FileNames[1]: []byte(config)}, nil); err == nil {
			checkOffsets(t, tok, "aaa b 1")
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	tok, texts := open(b, "openai-community/gpt2"), corpus(b)
	b.SetBytes(int64(len(strings.Join(texts, ""))))
	for b.Loop() {
		tok.EncodeAll(texts)
	}
}
