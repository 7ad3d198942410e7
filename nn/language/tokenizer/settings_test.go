package tokenizer

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"
)

// testdata/settings.py recorded the cases.
func TestSettingsMeanWhatTheyDoToTransformers(t *testing.T) {
	var recorded struct {
		Text, Said string
		Cases      map[string]struct {
			Style, Decoded, Chat string
			Changes              map[string]any
			IDs                  []int
			Adds                 bool
			EOS                  int
		}
	}
	data, _ := os.ReadFile("testdata/settings.json")
	if err := json.Unmarshal(data, &recorded); err != nil {
		t.Fatal(err)
	}
	for name, want := range recorded.Cases {
		files := maps.Clone(open(t, want.Style).Files())
		for file, change := range want.Changes {
			if keys, isJSON := change.(map[string]any); isJSON {
				object := map[string]any{}
				_ = json.Unmarshal(files[file], &object) // the style may lack it
				maps.Copy(object, keys)
				files[file], _ = json.Marshal(object)
			} else {
				files[file] = []byte(change.(string))
			}
		}
		tok, err := parse(files, files["config.json"])
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if ids := tok.Encode(recorded.Text); !slices.Equal(ids, want.IDs) || tok.Decode(ids) != want.Decoded {
			t.Errorf("%s: got %v, %q; want %v, %q", name, ids, tok.Decode(ids), want.IDs, want.Decoded)
		}
		if tok.AddsBOS != want.Adds || tok.EOS != want.EOS {
			t.Errorf("%s: EOS is %d, and BOS is added: %t", name, tok.EOS, tok.AddsBOS)
		}
		if got, err := tok.Chat([]Message{{"user", recorded.Said}}, false, nil); got != want.Chat {
			t.Errorf("%s: the chat is %q, %v; want %q", name, got, err, want.Chat)
		}
	}
}
