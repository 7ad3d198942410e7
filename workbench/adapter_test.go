package workbench

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnAdapterLoadsByName(t *testing.T) {
	inEmptyFolder(t, map[string]string{
		"save.lua": `nn.transformer{ family = "llama" }:save(report.path("base"))
			local tuned = nn.load("owner/base"):lora{ rank = 2 }
			tuned:finetune{ texts = { "sky: blue" }, epochs = 3, rate = 1e-2 }
			tuned:save(report.path("tuned"))
			local want = tuned:loss("sky: blue")
			assert(want ~= tuned:base():loss("sky: blue"))
			assert(nn.load("owner/tuned"):loss("sky: blue") == want)
			assert(tuned:base():adapt("owner/tuned"):loss("sky: blue") == want)
			local function refused(reason, ...)
				local ok, message = pcall(...)
				assert(not ok and message:find(reason, 1, true), message)
			end
			refused("has no file config.json", nn.load, "owner/empty")
			refused("has no file adapter_config.json", tuned.adapt, tuned:base(), "owner/base")
			nn.load("owner/tuned"):save(report.path("circle"))
			local file = assert(io.open(report.path("circle") .. "/adapter_config.json"))
			local config = file:read("*a"):gsub("owner/base", "owner/circle")
			file:close()
			file = assert(io.open(report.path("circle") .. "/adapter_config.json", "w"))
			file:write(config)
			file:close()
			refused("it is an adapter too", nn.load, "owner/circle")`,
	})
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
		data, err := os.ReadFile(filepath.Join("out", strings.Split(r.URL.Path, "/")[2], path.Base(r.URL.Path)))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		_, _ = w.Write(data)
	}))
	defer hub.Close()
	t.Setenv("HF_ENDPOINT", hub.URL)
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "0")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	if got := loupeWith(environment(), "", "save.lua", "--out", "out"); got.status != exitDone {
		t.Fatalf("%+v", got)
	}
}
