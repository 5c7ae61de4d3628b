//go:build deploy

package deploy

import (
	"strings"
	"testing"
)

func TestInstallAndRunAFirstJob(t *testing.T) {
	for _, way := range []string{"From an archive", "With `go install`"} {
		t.Run(way, func(t *testing.T) {
			s := newShell(t)
			s.follow(way)
			if path := s.run("command -v weir"); !strings.HasPrefix(path, s.run("echo ~")) {
				t.Fatalf("weir is %s, and not the one just installed", path)
			}
			output := s.follow("A first job")
			commit := s.run(`git -C "$WEIR" rev-parse --short=7 HEAD`)
			if version, _, _ := strings.Cut(output, "\n"); !strings.HasPrefix(version, "weir v") && !strings.Contains(version, commit) {
				t.Errorf("%q names neither a version nor the commit %s", version, commit)
			}
			for _, want := range []string{"PASS", "{Account:north Cents:500}", "{Account:south Cents:700}", "{Account:west Cents:900}"} {
				if !strings.Contains(output, want) {
					t.Errorf("the first job did not print %s", want)
				}
			}
		})
	}
}
