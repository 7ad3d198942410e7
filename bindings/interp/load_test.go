package interp

import (
	"strings"
	"testing"
)

func TestIncomplete(t *testing.T) {
	for source, want := range map[string]bool{
		"if x then": true, "x = 1 +": true, "x = [[a": true, "--[[a": true, `x = "a\`: true,
		`x = "a`: false, "x = = 1": false, "end": false, "goto a": false,
	} {
		if _, err := Load(New(Options{}), source, "test"); err == nil || Incomplete(err) != want {
			t.Errorf("%q gave %v; want incomplete to be %t", source, err, want)
		}
	}
}

func TestByteOrderMarkAndShebangKeepLineNumbers(t *testing.T) {
	for _, first := range []string{"\ufeff", "#!/usr/bin/env loupe", "\ufeff#![[loupe\r"} {
		if err := run(t.Context(), t, New(Options{}), first+"\nerror('here')"); err == nil || err.Error() != "test:2: here" {
			t.Errorf("after %q, got %v", first, err)
		}
	}
}

func TestFilesPassTheGateAndTheRewriter(t *testing.T) {
	dir, written := t.TempDir(), 0
	L := New(Options{Stdin: strings.NewReader("typed\n"), Open: func(path string, write bool) (string, error) {
		if write {
			written++
		}
		return dir + "/" + path, nil
	}})
	err := run(t.Context(), t, L, `
		local f = assert(io.open("swap.lua", "w"))
		assert(f:write("local a, b = ", 1, ", 2\n", "a, b = b, a\n") and f:close())
		assert(io.open("swap.lua", "a")):write("return a .. b")
		assert(dofile("swap.lua") == "21" and loadfile("swap.lua")() == "21" and require("swap") == "21")

		f = assert(io.open("swap.lua"))
		assert(f:read(13) == "local a, b = " and f:read("*n") == 1 and f:read() == ", 2")
		assert(f:read("*a") == "a, b = b, a\nreturn a .. b" and f:read() == nil and f:close())
		local count = 0
		for _ in io.lines("swap.lua") do count = count + 1 end
		assert(count == 3 and io.read() == "typed" and io.read() == nil)`)
	if err != nil || written != 2 {
		t.Errorf("got %v, and %d writes at the gate", err, written)
	}
}
