//go:build deploy

package deploy

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/e2e/cluster"
)

var (
	heading    = regexp.MustCompile(`(?m)^#+ `)
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
)

// section returns the text from a heading of docs/operation/deploy.md to the next.
func section(t *testing.T, title string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(cluster.Root(t), "docs", "operation", "deploy.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range heading.Split(string(page), -1) {
		if text, ok := strings.CutPrefix(part, title+"\n"); ok {
			return text
		}
	}
	t.Fatalf("docs/operation/deploy.md has no heading %q", title)
	return ""
}

// commands returns a section's first block of commands.
func commands(t *testing.T, title string) string {
	t.Helper()
	block := shellBlock.FindStringSubmatch(section(t, title))
	if block == nil {
		t.Fatalf("docs/operation/deploy.md has no commands under %q", title)
	}
	return block[1]
}

// A shell is a user's bash, which keeps its folder, variables and functions from one step to the next.
type shell struct {
	t *testing.T
	// dir is where it starts, an empty folder.
	dir string
	in  io.Writer
	out *bufio.Scanner
}

// newShell starts a shell whose user has an empty home, but for the go command's caches.
// The folders in path come first in its PATH.
func newShell(t *testing.T, path ...string) *shell {
	t.Helper()
	s := &shell{t: t, dir: t.TempDir()}
	cmd := exec.Command("bash", "-eu", "-o", "pipefail")
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = s.dir, t.Output(), time.Second
	cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "WEIR_") || strings.HasPrefix(setting, "AWS_") || strings.HasPrefix(setting, "COMPOSE_")
	})
	cmd.Env = append(cmd.Env, "PATH="+strings.Join(append(path, os.Getenv("PATH")), ":"), "WEIR="+cluster.Root(t))
	in, _ := cmd.StdinPipe() // Start fails if these have.
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		in.Close()
		_ = cmd.Wait()
	})
	s.in, s.out = in, bufio.NewScanner(out)
	s.run(`export GOCACHE=$(go env GOCACHE) GOMODCACHE=$(go env GOMODCACHE) GOENV=$(go env GOENV)
		export DOCKER_CONFIG=${DOCKER_CONFIG:-~/.docker} HOME='` + t.TempDir() + `'
		export GOPATH=~/go XDG_CONFIG_HOME=~/.config XDG_DATA_HOME=~/.local/share; unset GOBIN
		go telemetry off`)
	return s
}

// run returns the standard output of a script, whose every command must succeed.
func (s *shell) run(script string) string {
	s.t.Helper()
	const done = "the step is done"
	fmt.Fprintf(s.in, "{\n%s\n} </dev/null\necho %s\n", script, done)
	var output strings.Builder
	for s.out.Scan() {
		line, last := strings.CutSuffix(s.out.Text(), done)
		output.WriteString(line + "\n")
		if last {
			return strings.TrimSpace(output.String())
		}
	}
	s.t.Fatalf("this failed:\n%s\nafter printing:\n%s", script, &output)
	return ""
}

// follow runs the commands under a heading, with pairs of old and new text replaced.
func (s *shell) follow(title string, replacements ...string) string {
	s.t.Helper()
	s.t.Logf("== %s", title)
	output := s.run(strings.NewReplacer(replacements...).Replace(commands(s.t, title)))
	s.t.Log(output)
	return output
}
