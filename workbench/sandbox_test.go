package workbench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const secret = "s3cr3t"

// inSandbox makes a folder of scripts beside a private one, and returns a function that runs a script there.
func inSandbox(t *testing.T) func(source string, args ...string) result {
	inEmptyFolder(t, map[string]string{
		"private/secret.txt": secret, "private/module.lua": `return "` + secret + `"`, "private/inner/x": "",
		"shared/data.txt": "data", "shared/lib/helper.lua": "return 42", "shared/.env": secret, "shared/.git/config": secret,
		"shared/hf/token": secret, "shared/hf/hub/models--a--b/blobs/1": "weights", "shared/sprites/a.png": "",
	})
	for link, target := range map[string]string{
		"shared/link": "../private/secret.txt", "shared/folder": "../private/inner", "shared/alias": "data.txt",
		"shared/sprites/b.png": "../../private/secret.txt", "shared/loop": "loop", "shared/lib/.deep/a": "../../../private/net.st", "out/dangling": "../private/new", "private/back": "../out/x",
	} {
		os.MkdirAll(filepath.Dir(link), 0o777) //nolint:errcheck // Symlink would fail
		if err := os.Symlink(target, link); err != nil {
			t.Skip("needs symbolic links:", err)
		}
	}
	if got := loupe("", "-e", `nn.impala{}:save("private/net.st")`); got.status != 0 {
		t.Fatal(got)
	}
	home, _ := filepath.Abs("private")
	return func(source string, args ...string) result {
		write(t, "shared/s.lua", source)
		return loupeWith(map[string]string{"SECRET": secret, "HOME": home, "HF_HOME": "shared/hf"}, "", append([]string{"shared/s.lua", "--out=out"}, args...)...)
	}
}

func TestTheSandboxRefuses(t *testing.T) {
	run := inSandbox(t)
	read := func(path string) string { return `print(assert(io.open("` + path + `")):read("*a"))` }
	for source, named := range map[string]string{
		read("private/secret.txt"):                            "read private/secret.txt",
		read("shared/../private/secret.txt"):                  "shared/../private/secret.txt",
		read("shared/link"):                                   "shared/link",
		read("shared/folder/../secret.txt"):                   "shared/folder/../secret.txt",
		read("shared/missing/../link"):                        "shared/missing/../link",
		read("shared/loop"):                                   "shared/loop",
		read("shared/.env"):                                   ".env",
		read("shared/.git/config"):                            ".git/config",
		read("shared/hf/token"):                               "token",
		read("~/secret.txt"):                                  "read ~/secret.txt",
		`for l in io.lines("shared/link") do print(l) end`:    "shared/link",
		`print(dofile("private/module.lua"))`:                 "private/module.lua",
		`print(assert(loadfile("private/module.lua"))())`:     "private/module.lua",
		`print(require("private.module"))`:                    "private/module.lua",
		`package.path = "private/?.lua"; require("module")`:   "private/module.lua",
		`nn.load("private/net.st")`:                           "private/net.st",
		`probes.load("private/secret.txt")`:                   "private/secret.txt",
		`envs.mazes{ assets = "shared/sprites" }`:             filepath.Join("shared/sprites", "b.png"),
		`nn.load("shared/lib")`:                               ".deep",
		`assert(io.open("shared/data.txt", "w"))`:             "write shared/data.txt",
		`assert(io.open("private/secret.txt", "a"))`:          "write private/secret.txt",
		`assert(io.open("out/dangling", "a"))`:                "out/dangling",
		`assert(io.open("out/../new", "w"))`:                  "out/../new",
		`assert(io.open("out/record.json", "w"))`:             "record.json",
		`assert(io.open("out/earlier/1/record.json", "w"))`:   "earlier",
		`assert(io.open("shared/hf/hub/new", "w"))`:           "hub/new",
		`assert(os.remove("private/secret.txt"))`:             "private/secret.txt",
		`assert(os.remove("private/back"))`:                   "private/back",
		`assert(os.rename("private/secret.txt", "out/mine"))`: "private/secret.txt",
		`nn.impala{}:save("private/net.st")`:                  "write private/net.st",
		`envs.mazes{}[1]:frame():save("new.png")`:             "write new.png",
		`print(os.getenv("SECRET"))`:                          `"SECRET"`,
		`print(require("os").getenv("SECRET"))`:               "environment variable",
		`os.execute("echo")`:                                  "start a program",
		`io.popen("echo")`:                                    "start a program",
		`os.tmpname()`:                                        "os.tmpname",
		`debug.getupvalue(print, 1)`:                          "debug.getupvalue",
		`debug.setmetatable(nn.impala{}, nil)`:                "debug.setmetatable",
		`loadstring("return os.getenv('SECRET')")()`:          "environment variable",
	} {
		got := run(source)
		if got.status != exitScriptError || !strings.Contains(got.err, named) || !strings.Contains(got.err, "--trust") || strings.Contains(got.out+got.err, secret) {
			t.Errorf("%s gave %+v", source, got)
		}
	}
	if left, _ := filepath.Glob("private/*"); len(left) != 5 || contents(t, "private/secret.txt") != secret || exists("new") {
		t.Errorf("private/ now holds %q", left)
	}
}

func TestTheSandboxAllows(t *testing.T) {
	run := inSandbox(t)
	const (
		declare = `local p = params{ file = { "", "in" }, save = { "", "out", writes = true } } `
		copying = declare + `local f = assert(io.open(p.save, "w")) f:write(assert(io.open(p.file)):read("*a")) f:close()`
	)
	for _, c := range []struct {
		source, args string
		status       int
		out          string
	}{
		{`print(io.open("shared/alias"):read(), require("lib.helper"), nn.load("cheese").theme)`, "", 0, "data\t42\tloupe"},
		{`print(io.open("shared/hf/hub/models--a--b/blobs/1"):read())`, "", 0, "weights"},
		{`nn.impala{}:save(report.path("a")) print(nn.load(report.path("a")).theme, debug.getinfo(1).currentline)`, "", 0, "any\t1"},
		{declare + `print(nn.load(p.file).theme)`, "file=private/net.st", 0, "any"},
		{declare + `print(io.open(p.file .. "/secret.txt"):read())`, "file=private", 0, secret},
		{declare + `assert(io.open(p.file .. "/../private/secret.txt"))`, "file=private/inner", 1, ""},
		{declare + `assert(io.open("private/secret.txt"))`, "file=/", 1, ""},
		{declare + `assert(io.open(p.file, "w"))`, "file=private/secret.txt", 1, ""},
		{declare + `assert(io.open(p.file, "w"))`, "file=typo.txt", 1, ""},
		{`local p = params{ file = { "private/secret.txt", "a default grants nothing" } } assert(io.open(p.file))`, "", 1, ""},
		{copying, "file=shared/data.txt save=copy", 0, ""},
		{copying, "file=~/secret.txt save=copy", 1, ""},
		{copying, "file=~/secret.txt save=copy --allow-write=copy", 0, ""},
		{`print(io.open("shared/.env"):read())`, "--allow-read=shared/.env", 0, secret},
		{`print(os.getenv("SECRET"), io.open("shared/link"):read())`, "--trust", 0, secret + "\t" + secret},
		{`print(os.execute("exit 3"), io.popen("echo hi"):read(2))`, "--trust", 0, "3\thi"},
	} {
		if got := run(c.source, strings.Fields(c.args)...); got.status != c.status || strings.TrimSpace(got.out) != c.out {
			t.Errorf("%s with %q gave %+v", c.source, c.args, got)
		}
	}
	if contents(t, "copy") != secret {
		t.Error("the copy was not replaced")
	}
}

func TestTheREPLAfterAScriptStaysConfined(t *testing.T) {
	inEmptyFolder(t, map[string]string{"s.lua": `function peek() return os.getenv("HOME") end`})
	if got := loupe("peek()\n", "-i", "s.lua"); !strings.Contains(got.err, "--trust") {
		t.Errorf("got %+v", got)
	}
}

func TestLimits(t *testing.T) {
	const large = `local s, many = ("x"):rep(2e7), {} for i = 1, 40 do many[i] = s end `
	inEmptyFolder(t, map[string]string{
		"spin.lua":   `metric("began", 1) while true do pcall(function() while true do end end) end`,
		"hoard.lua":  `local t = {} for i = 1, 2e3 do pcall(function() t[i] = ("x"):rep(1e6) end) end`,
		"litter.lua": `for i = 1, 300 do local s = ("x"):rep(1e6) end`,
		"string.lua": `local s = ("x"):rep(5e8)`,
		"format.lua": large + `string.format(("%s"):rep(40), unpack(many))`,
		"quote.lua":  `local _ = ("%q"):format(("\0"):rep(5e7))`,
		"gsub.lua":   large + `s:sub(1, 9e5):gsub(".+", ("%0"):rep(400))`,
		"concat.lua": large + `table.concat({ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 }, s)`,
		"print.lua":  large + `print(unpack(many))`,
		"date.lua":   `os.date(("%c"):rep(1e7))`,
		"read.lua":   `io.open("/dev/zero"):read("*a")`,
		"line.lua":   `io.open("/dev/zero"):read()`,
		"metric.lua": large + `metric("m", many)`,
		"text.lua":   large + `report.text(s)`,
		"error.lua":  large + `error(s)`,
		"tensor.lua": `nn.zeros{ a = 2e8 }`,
	})
	t.Cleanup(size(0).apply)
	for args, want := range map[string]string{
		"spin.lua --timeout 0.05 --out spin": "the limit of --timeout",
		"hoard.lua --memory 150M":            "the limit of --memory",
		"tensor.lua --memory 150M":           "--memory",
		"string.lua --memory 150M":           "--memory",
		"format.lua --memory 150M":           "--memory allows",
		"quote.lua --memory 150M":            "--memory allows",
		"gsub.lua --memory 150M":             "--memory allows",
		"concat.lua --memory 150M":           "--memory allows",
		"print.lua --memory 150M":            "--memory allows",
		"date.lua --memory 150M":             "--memory allows",
		"metric.lua --memory 150M":           "--memory allows",
		"read.lua --trust --memory 64M":      "--memory",
		"line.lua --trust --memory 64M":      "--memory",
		"text.lua --memory 150M":             "--memory allows",
		"error.lua --memory 150M":            "x [...]",
		"litter.lua --memory 150M":           "",
	} {
		if got := loupe("", strings.Fields(args)...); (got.status == exitDone) != (want == "") || !strings.Contains(got.err, want) {
			t.Errorf("%s gave %+v", args, got)
		}
	}
	if record := contents(t, "spin/record.json"); !strings.Contains(record, `"began": 1`) || !strings.Contains(record, "--timeout") {
		t.Errorf("the record is %s", record)
	}
	if got := loupe("x = 1\nwhile true do end\nx + 1\n", "--timeout=300ms"); got.out != "2\n" {
		t.Errorf("after a timeout the REPL gave %+v", got)
	}
}
