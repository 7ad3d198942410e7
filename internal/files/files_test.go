package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFailureNamesThePathAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "missing", "a")} {
		err := Write(path, nil)
		if err == nil || !strings.HasPrefix(err.Error(), "cannot write "+path+": ") || strings.Contains(err.Error(), ".loupe-") {
			t.Errorf("%s gave %v", path, err)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestLinksAndPermissionsSurvive(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("file", []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	before, _ := os.Stat("file")
	if err := os.Symlink("file", "link"); err != nil {
		t.Skip("needs symbolic links:", err)
	}
	if err := Write("link", []byte("new")); err != nil {
		t.Fatal(err)
	}
	data, _ := os.ReadFile("file")
	if after, _ := os.Stat("file"); string(data) != "new" || after.Mode() != before.Mode() {
		t.Errorf("the file holds %q, with mode %v", data, after.Mode())
	}
}
