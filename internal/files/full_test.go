//go:build linux

package files

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func wantOld(t *testing.T, path string) {
	t.Helper()
	if data, err := os.ReadFile(path); err != nil || string(data) != "old" {
		t.Errorf("the file holds %d bytes, %v", len(data), err)
	}
}

// The test runs itself in a mount namespace, where it has a disk of 64 kB.
func TestAFullDiskLeavesTheOldFile(t *testing.T) {
	disk := os.Getenv("LOUPE_TEST_DISK")
	if disk == "" {
		cmd := exec.Command(os.Args[0], "-test.run=FullDisk", "-test.v")
		cmd.Env = append(os.Environ(), "LOUPE_TEST_DISK="+t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, err := cmd.CombinedOutput(); cmd.ProcessState == nil || strings.Contains(string(out), "SKIP") {
			t.Skip("needs the right to mount a small disk: ", err)
		} else if err != nil {
			t.Fatalf("%s", out)
		}
		return
	}
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=64k"); err != nil {
		t.Skip(err)
	}
	path := filepath.Join(disk, "checkpoint")
	if err := Write(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	if err := Write(path, make([]byte, 1<<20)); !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
	wantOld(t, path)
	if left, _ := os.ReadDir(disk); len(left) != 1 {
		t.Errorf("the disk holds %v", left)
	}
}

func TestAKillLeavesTheOldFile(t *testing.T) {
	if path := os.Getenv("LOUPE_TEST_FILE"); path != "" {
		t.Fatal(Stream(path, func(w io.Writer) error {
			_, err := w.Write(make([]byte, 1<<20))
			return errors.Join(err, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}))
	}
	path := filepath.Join(t.TempDir(), "checkpoint")
	if err := Write(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(os.Args[0], "-test.run=AKill")
	cmd.Env = append(os.Environ(), "LOUPE_TEST_FILE="+path)
	if err := cmd.Run(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("the writer ended with %v", err)
	}
	wantOld(t, path)
}
