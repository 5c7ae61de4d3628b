//go:build operations

package operations

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/e2e/cluster"
)

// opening is the section that every other starts from.
const opening = "The job"

var (
	fenced  = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")
	example = regexp.MustCompile(`\$WEIR/(examples/\w+)`)
	spaces  = regexp.MustCompile(`[ \t]+`)
)

// A step is a block of commands, and the lines that the page says it prints.
type step struct {
	script, prints string
	fails, repeats bool
}

func TestThePage(t *testing.T) {
	sections := readPage(t)
	if len(sections[opening]) == 0 {
		t.Fatalf("the page has no commands under %q", opening)
	}
	for title, steps := range sections {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			c := cluster.Start(t, cluster.Options{TaskManagers: 2, Slots: 2, Env: []string{"WEIR_READS=" + cluster.FreeAddress(t), "no_proxy=*"}})
			if title != opening {
				follow(t, c, sections[opening])
			}
			follow(t, c, steps)
		})
	}
}

// readPage returns the steps of each section that has any.
func readPage(t *testing.T) map[string][]step {
	page, err := os.ReadFile(filepath.Join(cluster.Root(t), "docs", "operation", "operations.md"))
	if err != nil {
		t.Fatal(err)
	}
	sections := map[string][]step{}
	for _, section := range strings.Split(string(page), "\n## ")[1:] {
		title, text, _ := strings.Cut(section, "\n")
		for _, block := range fenced.FindAllStringSubmatch(text, -1) {
			switch kind, steps := block[1], sections[title]; {
			case kind == "sh" || kind == "sh fails" || kind == "sh repeat":
				sections[title] = append(steps, step{script: block[2], fails: kind == "sh fails", repeats: kind == "sh repeat"})
			case kind == "text" && len(steps) > 0:
				steps[len(steps)-1].prints += block[2]
			case kind == "text" || strings.HasPrefix(kind, "sh"):
				t.Fatalf("section %q has a block of kind %q that would go unchecked", title, kind)
			}
		}
	}
	return sections
}

func follow(t *testing.T, c *cluster.Cluster, steps []step) {
	for _, s := range steps {
		s.script = example.ReplaceAllStringFunc(s.script, func(path string) string {
			return cluster.Binary(t, strings.TrimPrefix(path, "$WEIR/"))
		})
		err := s.try(t, c)
		for began := time.Now(); err != nil && s.repeats && time.Since(began) < cluster.Patience; {
			time.Sleep(100 * time.Millisecond)
			err = s.try(t, c)
		}
		if err != nil {
			t.Fatalf("%s\n%v", s.script, err)
		}
	}
}

// keepVariables hands a script's variables on to the next, through a file in the cluster's folder.
const keepVariables = `kept=$PWD/.variables; touch "$kept"; . "$kept"; trap 'export -p >"$kept"' EXIT; set -aeu -o pipefail` + "\n"

// try runs the step once, and says how it differed from the page.
func (s step) try(t *testing.T, c *cluster.Cluster) error {
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	weir := c.Command(ctx)
	shell := exec.CommandContext(ctx, "bash", "-c", keepVariables+s.script)
	shell.Dir, shell.WaitDelay = weir.Dir, weir.WaitDelay
	shell.Env = append(weir.Environ(), "PATH="+filepath.Dir(weir.Path)+":"+os.Getenv("PATH"), "WEIR="+cluster.Root(t))
	output, err := shell.CombinedOutput()
	if ctx.Err() != nil || (err != nil) != s.fails {
		return fmt.Errorf("ended with %v, after printing:\n%s", shell.ProcessState, output)
	}
	printed := spaces.ReplaceAllString(string(output), " ")
	for line := range strings.Lines(s.prints) {
		pattern := regexp.QuoteMeta(spaces.ReplaceAllString(strings.TrimSpace(line), " "))
		if !regexp.MustCompile(strings.ReplaceAll(pattern, "…", ".*")).MatchString(printed) {
			return fmt.Errorf("did not print %q, but:\n%s", line, output)
		}
	}
	return nil
}
