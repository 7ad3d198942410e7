package chat

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// compare takes what testdata/generate.py prints. A generated expression may be refused by name, but few are, and no whole template is.
func compare(t *testing.T, recorded []byte) {
	var expected struct {
		Conversations []struct {
			Messages, Tools  json.RawMessage
			Prompt, Continue bool
		}
		Cases []struct {
			Template string
			Texts    []*string
		}
	}
	if err := json.Unmarshal(recorded, &expected); err != nil {
		t.Fatal(err)
	}
	var equal, failed, refused int
	for _, c := range expected.Cases {
		for i, want := range c.Texts {
			given := expected.Conversations[i]
			conversation := Conversation{Messages: JSON(given.Messages), Prompt: given.Prompt, Continue: given.Continue,
				Variables: Object{{"bos_token", "<s>"}, {"eos_token", "</s>"}}, Now: time.Date(2025, 3, 9, 0, 0, 0, 0, time.UTC)}
			if given.Tools != nil {
				conversation.Tools = JSON(given.Tools)
			}
			switch got, err := Render(c.Template, conversation); {
			case want == nil && err != nil && !strings.Contains(err.Error(), "runtime error"):
				failed++
			case want == nil:
				t.Errorf("%.300q, conversation %d: transformers fails, and loupe gives %q, %v", c.Template, i, got, err)
			case err == nil && got == *want:
				equal++
			case err != nil && len(c.Texts) == 1 && strings.HasSuffix(err.Error(), "which is not supported"):
				refused++
			default:
				t.Errorf("%.300q, conversation %d:\n got %q, %v\nwant %q", c.Template, i, got, err, *want)
			}
		}
	}
	t.Logf("%d are equal, %d fail in both, and %d are refused", equal, failed, refused)
	if equal < 1000 || 100*refused > equal {
		t.Error("too few were compared")
	}
}

// expected.json is from generate.py 1 1500.
func TestRecordedTemplatesGiveTransformersText(t *testing.T) {
	recorded, err := os.ReadFile("testdata/expected.json")
	if err != nil {
		t.Fatal(err)
	}
	compare(t, recorded)
}

// The published templates are those that the library tests itself with.
func TestPeerRendersFreshAndPublishedTemplatesAlike(t *testing.T) {
	python := os.Getenv("LOUPE_TEXT_PYTHON")
	if python == "" {
		t.Skip("set LOUPE_TEXT_PYTHON to a Python with transformers")
	}
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/ardanlabs/jinja").Output()
	published := filepath.Join(strings.TrimSpace(string(module)), "testdata", "templates")
	if found, _ := filepath.Glob(filepath.Join(published, "*.jinja")); err != nil || len(found) == 0 {
		t.Fatalf("%s has no templates: %v", published, err)
	}
	generate := exec.Command(python, "testdata/generate.py", "2", "20000", published)
	generate.Stderr = os.Stderr
	recorded, err := generate.Output()
	if err != nil {
		t.Fatal(err)
	}
	compare(t, recorded)
}

var hello = Conversation{Messages: JSON(`[{"role": "user", "content": "Hello"}]`)}

func TestWhatCannotBeRenderedIsNamed(t *testing.T) {
	const growing = `{%% set n = namespace(x=%s) %%}{%% for i in range(200) %%}{%% set n.x = %s %%}{%% endfor %%}{{ n.x }}`
	for _, c := range [][2]string{
		{`"include"`, `{% include "chat.go" %}`},
		{`"call"`, `{% call f() %}{% endcall %}`},
		{`"recursive"`, `{% for m in messages recursive %}{{ loop(messages) }}{% endfor %}`},
		{`"groupby"`, `{{ messages | groupby("role") }}`},
		{`"escaped"`, `{{ 1 is escaped }}`},
		{"zfill", `{{ "1".zfill(2) }}`},
		{"varargs", `{% macro f() %}{{ varargs }}{% endmacro %}`},
		{"loop.depth", `{% for m in messages %}{{ loop.depth }}{% endfor %}`},
		{`"safe"`, `{{ "a" | safe + "<" }}`},
		{"generator twice", `{% set g = messages | select %}{{ g | list }}{{ g | list }}`},
		{"reads a namespace", `{% set n = namespace(x=1) %}{% for m in "ab" if n.x %}{% set n.x = 0 %}{% endfor %}`},
		{"not a string", `{{ {1: 2} }}`},
		{"refuses these messages: no system", `{{ raise_exception("no system") }}`},
		{"lacks an endif", `{% if true %}`},
		{"cannot be read", `{{ 1 $ }}`},
		{"counts past", `{% for i in range(1000000000) %}{% endfor %}`},
		{"too many steps", `{% for i in range(99999) %}{% set all = range(99999) %}{% endfor %}`},
		{"macro f is nested", `{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}`},
		{"nested over", "{{" + strings.Repeat("(", 200) + "}}"},
		{"nested over", fmt.Sprintf(growing, "1", "[n.x, n.x]")},
		{"more than 64 MB", fmt.Sprintf(growing, "'a'", "n.x + n.x")},
		{"more than 64 MB", `{{ "a" * 999999999999 }}`},
	} {
		if _, err := Render(c[1], hello); err == nil || !strings.Contains(err.Error(), c[0]) {
			t.Errorf("%.80s gave the error %v, and should say %s", c[1], err, c[0])
		}
	}
}

func FuzzRender(f *testing.F) {
	f.Add(`{% for m in messages if m %}{{ m.content.split('l', 1)[-1:] | tojson }}{% endfor %}`)
	f.Add(`{%- macro f(a=1) %}{{ '%s\n' % a }}{% endmacro +%}{{ f() }}{# #}{% raw %}{% endraw %}`)
	f.Fuzz(func(t *testing.T, template string) {
		if _, err := Render(template, hello); err != nil && strings.Contains(err.Error(), "failed: runtime error") {
			t.Error(err)
		}
	})
}
