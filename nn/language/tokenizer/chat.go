package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"
	"github.com/nikolalohinski/gonja/v2/parser"
)

// Message is one turn of a conversation.
type Message struct{ Role, Content string }

// chat is a chat template, which is not read until it is used.
type chat struct {
	file    []byte
	setting json.RawMessage   // a string, or a list of named ones
	tokens  map[string]string // bos_token and the like
}

func (c chat) source() string {
	var one string
	var named []struct{ Name, Template string }
	if c.file != nil {
		return string(c.file)
	} else if json.Unmarshal(c.setting, &named) == nil {
		for _, t := range named {
			if t.Name == "default" {
				return t.Template
			}
		}
	}
	_ = json.Unmarshal(c.setting, &one) // anything else counts as none
	return one
}

const longestTemplate, mostCounted, longestChat = 1 << 18, 100_000, 1 << 26

// A template comes with a download, so it gets no tag that reads a file or recurses.
var (
	allowedTags = []string{"if", "for", "set", "with", "raw", "do", "break", "continue", "filter"}
	// It only marks the assistant's text, for training.
	generationTag = regexp.MustCompile(`(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})`)
	refusedTag    = regexp.MustCompile(`\{%[-+]?\s*(?:(macro|call|include|import|from|extends|block)\b|for\b(?s:[^%]|%[^}])*\b(recursive)\b)`)
)

// Chat writes a conversation as the model's template does. With prompt it adds
// the opening of the assistant's turn. The template also sees variables.
func (t *Tokenizer) Chat(messages []Message, prompt bool, variables map[string]any) (text string, err error) {
	source := generationTag.ReplaceAllString(strings.ReplaceAll(t.chat.source(), "\r\n", "\n"), "${1}with${2}")
	if source == "" {
		return "", errors.New("this model has no chat template; it continues plain text")
	} else if len(source) > longestTemplate {
		return "", fmt.Errorf("the chat template has %d bytes, and may have %d", len(source), longestTemplate)
	} else if m := refusedTag.FindStringSubmatch(source); m != nil {
		return "", fmt.Errorf("the chat template uses %q, which is not supported", m[1]+m[2])
	}
	turns := make([]any, len(messages))
	for i, m := range messages {
		turns[i] = map[string]any{"role": m.Role, "content": m.Content}
	}
	var raised error
	counted := 0
	data := map[string]any{
		"messages": turns, "add_generation_prompt": prompt, "tools": nil, "documents": nil,
		"raise_exception": func(reason string) (string, error) {
			raised = fmt.Errorf("the chat template refuses these messages: %s", reason)
			return "", raised
		},
		"range": func(args *exec.VarArgs) ([]int, error) { return count(args, &counted) },
	}
	for name, text := range t.chat.tokens {
		data[name] = text
	}
	maps.Copy(data, variables)
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the chat template failed: %v", cause)
		}
	}()
	if text, err = render(source, data); raised != nil {
		return "", raised
	} else if err != nil {
		reason := strings.ReplaceAll(err.Error(), source, "")
		return "", fmt.Errorf("the chat template failed: %s", reason[max(0, len(reason)-300):])
	}
	return text, nil
}

func render(source string, data map[string]any) (string, error) {
	tags, globals := map[string]parser.ControlStructureParser{}, exec.EmptyContext()
	for _, name := range allowedTags {
		tags[name], _ = builtins.ControlStructures.Get(name)
	}
	for _, name := range []string{"dict", "namespace", "cycler", "joiner"} {
		function, _ := builtins.GlobalFunctions.Get(name)
		globals.Set(name, function)
	}
	filters := exec.NewFilterSet(map[string]exec.FilterFunction{}).Update(builtins.Filters)
	if err := filters.Replace("tojson", toJSON); err != nil {
		return "", err
	}
	settings := config.New()
	settings.TrimBlocks, settings.LeftStripBlocks = true, true
	template, err := exec.NewTemplate("/chat", settings, loaders.MustNewMemoryLoader(map[string]string{"/chat": source}), &exec.Environment{
		Context: globals, Filters: filters, Tests: builtins.Tests, Methods: builtins.Methods, ControlStructures: exec.NewControlStructureSet(tags),
	})
	if err != nil {
		return "", err
	}
	var out bounded
	err = template.Execute(&out, exec.NewContext(data))
	return out.text.String(), err
}

// toJSON leaves < and & as they are, as transformers' own does. The order of an object's keys is lost here, so none is taken.
func toJSON(_ *exec.Evaluator, in *exec.Value, _ *exec.VarArgs) *exec.Value {
	if in.IsList() || in.IsDict() {
		return exec.AsValue(errors.New("tojson is not supported for lists and objects"))
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(in.Interface()); err != nil {
		return exec.AsValue(err)
	}
	return exec.AsSafeValue(strings.TrimSuffix(text.String(), "\n"))
}

type bounded struct{ text strings.Builder }

func (b *bounded) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > longestChat {
		return 0, fmt.Errorf("it writes more than %d MB", longestChat>>20)
	}
	return b.text.Write(p)
}

// count is Jinja's range, with one budget for a whole template.
func count(args *exec.VarArgs, counted *int) (list []int, err error) {
	bounds := [3]int{0, 0, 1}
	if len(args.Args) < 1 || len(args.Args) > 3 {
		return nil, errors.New("range takes one to three numbers")
	}
	for i, arg := range args.Args {
		bounds[i] = arg.Integer()
	}
	if len(args.Args) == 1 {
		bounds[0], bounds[1] = 0, bounds[0]
	}
	for i, step := bounds[0], bounds[2]; step > 0 && i < bounds[1] || step < 0 && i > bounds[1]; i += step {
		if *counted++; *counted > mostCounted {
			return nil, fmt.Errorf("its ranges count past %d", mostCounted)
		}
		list = append(list, i)
	}
	return list, nil
}
