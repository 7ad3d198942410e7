package bindings

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestADefinedNetworkMatchesPyTorch(t *testing.T) {
	python := os.Getenv("LOUPE_PYTHON")
	if python == "" {
		t.Skip("set LOUPE_PYTHON to a Python with torch")
	}
	const script = `
import sys, torch
from torch import nn
torch.manual_seed(1)
pool = nn.MaxPool2d(3, 2, 1)
net = nn.ModuleDict(dict(stem=nn.Conv2d(3, 5, 3, padding=1), inner=nn.Conv2d(5, 5, 3, padding=1),
                         fc=nn.Linear(5 * 16 * 16, 33), actor=nn.Linear(33, 15), critic=nn.Linear(33, 1)))
torch.save(net.state_dict(), sys.argv[1])
x = pool(net.stem((torch.arange(3 * 64 * 64) % 17 / 16).view(1, 3, 64, 64)))
x = net.fc(pool(x + net.inner(x.relu())).flatten(1).relu()).relu()
print(*torch.cat([net.actor(x), net.critic(x)], 1)[0].tolist(), sep=",")
`
	path := filepath.Join(t.TempDir(), "net.pth")
	want, err := exec.Command(python, "-c", script, path).Output()
	if err != nil {
		t.Fatal(err)
	}
	run(t, fmt.Sprintf(`
local policy = nn.define(function(image)
  local x = image:conv("stem", 5):maxpool("pool1")
  x = x:add("sum", x:relu("relu1"):conv("inner", 5))
  x = x:maxpool("pool2"):flatten("flat"):relu("relu2"):linear("fc", 33):relu("relu3")
  return x:linear("actor", 15), x:linear("critic", 1)
end, { weights = %q })
local image = { {}, {}, {} }
for i = 0, 3 * 64 * 64 - 1 do
  local rows, y = image[math.floor(i / 4096) + 1], math.floor(i / 64) %% 64 + 1
  rows[y] = rows[y] or {}
  table.insert(rows[y], i %% 17 / 16)
end
local out, want = policy:run(nn.tensor(image)), { %s }
local got = out.logits:totable()[1]
table.insert(got, out.value:sum())
for i = 1, 16 do assert(math.abs(got[i] - want[i]) < 1e-5, i) end
assert(policy.theme == "procgen")`, path, want))
}
