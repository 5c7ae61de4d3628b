package scaffold

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// goIn runs the go command with no network, and with no leave to mend go.mod.
func goIn(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off", "GOFLAGS="+os.Getenv("GOFLAGS")+" -mod=readonly -buildvcs=false")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

func TestANewJobPassesItsTestAndRunsWhereverItIsMoved(t *testing.T) {
	first, dir := filepath.Join(t.TempDir(), "my jobs", "v1"), filepath.Join(t.TempDir(), "moved")
	if err := Write(first); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(first, dir); err != nil {
		t.Fatal(err)
	}
	if output := goIn(t, dir, "test", "-vet=off", "-ldflags=-s -w", "-v", "./..."); !strings.Contains(output, "--- PASS") {
		t.Errorf("no test ran:\n%s", output)
	}
	if output := goIn(t, dir, "run", "."); strings.Count(output, "north") != 2 || !strings.Contains(output, "900") {
		t.Errorf("want two balances for north, and 900 for west:\n%s", output)
	}
	if job, _ := os.ReadFile(filepath.Join(dir, "main.go")); !strings.Contains(string(job), `stream.Main("v1"`) {
		t.Errorf("the job is not named after its folder:\n%s", job)
	}
}

func TestANewJobCanImportEveryPublicPackage(t *testing.T) {
	dir := t.TempDir()
	if err := Write(dir); err != nil {
		t.Fatal(err)
	}
	public := strings.Fields(goIn(t, "../..", "list", "./client", "./connector/...", "./format/...", "./stream/..."))
	goIn(t, dir, append([]string{"list", "-deps"}, public...)...)
}

func TestNothingIsOverwritten(t *testing.T) {
	dir := t.TempDir()
	mine := filepath.Join(dir, "main.go")
	if err := os.WriteFile(mine, []byte("mine"), 0o666); err != nil {
		t.Fatal(err)
	}
	for target, want := range map[string]string{dir: "main.go exists", mine: "not a directory"} {
		if err := Write(target); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("writing to %s: got %v, want %q", target, err, want)
		}
	}
	entries, _ := os.ReadDir(dir)
	if text, _ := os.ReadFile(mine); string(text) != "mine" || len(entries) != 1 {
		t.Errorf("the folder now has %v, and main.go has %q", entries, text)
	}
}

func TestAnyFolderGivesAName(t *testing.T) {
	for folder, want := range map[string]string{
		"takings": "takings", "My Job (2)": "My-Job-2", ".a\"b\n": "a-b", "売上": "job", strings.Repeat("x", 200): strings.Repeat("x", 63),
	} {
		if got := jobName(folder); got != want {
			t.Errorf("%q gives %q, want %q", folder, got, want)
		}
	}
}
