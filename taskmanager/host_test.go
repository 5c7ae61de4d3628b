package taskmanager

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

func TestDiskWatchReportsADiskThatFailsOrHangs(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "disk-check")
	// A write to a named pipe hangs until somebody reads it.
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	w := &diskWatch{dir: dir, patience: 50 * time.Millisecond}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		w.run(ctx)
	}()
	eventually(t, "the hang to be reported", func() bool { return strings.Contains(w.trouble(), "has hung") })
	pipe := must(os.Open(path))
	must(io.ReadAll(pipe))
	pipe.Close()
	eventually(t, "the disk to count as sound", func() bool { return w.trouble() == "" })
	eventually(t, "a folder to take the file's place", func() bool { return os.MkdirAll(filepath.Join(path, "obstacle"), 0o700) == nil })
	eventually(t, "the error to be reported", func() bool { return strings.Contains(w.trouble(), syscall.EISDIR.Error()) })
	cancel()
	<-done
}

// build returns an empty program, built with some settings and flags.
func build(t *testing.T, settings []string, flags ...string) []byte {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "main.go"), []byte("package main\nfunc main() {}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "go", append(append([]string{"build", "-o", "job"}, flags...), "main.go")...)
	cmd.Dir = dir
	cmd.Env = append(append(cmd.Environ(), "CGO_ENABLED=0"), settings...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatal(errors.Join(err, errors.New(string(output))))
	}
	return must(os.ReadFile(filepath.Join(dir, "job")))
}

func TestABinaryThatCannotBeExecutedIsExplained(t *testing.T) {
	t.Parallel()
	binaries := map[string][]byte{
		"is not an executable":                         []byte("some text"),
		"is for plan9/amd64, and the TaskManager runs": build(t, []string{"GOOS=plan9", "GOARCH=amd64"}),
	}
	if runtime.GOOS == "linux" {
		binaries["lacks its loader, /no/such/ld.so"] = build(t, nil, "-buildmode=pie", "-ldflags=-I /no/such/ld.so")
	}
	f, s, _ := join(t)
	for want, binary := range binaries {
		start := &weirpb.Start{Binary: must(checkpoint.WriteObject(t.Context(), f.storage, "binary", binary))}
		s.orders <- &weirpb.Order{Worker: 8, Order: &weirpb.Order_Start{Start: start}}
		if got := s.next().GetExited(); !strings.Contains(got.GetReason(), want) || !got.NotExecutable || got.Retryable {
			t.Errorf("got %v, want a reason with %q", got, want)
		}
	}
}
