package monitoring

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/e2e/cluster"
	"github.com/weirstream/weir/jobmanager/why"
)

// password is an argument of every job.
const password = "correct-horse-battery"

func stage(t *testing.T, name, parallelism, interval string, more ...string) []string {
	return append([]string{
		"submit", cluster.Binary(t, "e2e/jobs/stalls"), "-p", parallelism, "--checkpoint-interval", interval, "--name", name,
		"--", "--password", password,
	}, more...)
}

func TestWhyNamesEachCause(t *testing.T) {
	t.Parallel()
	stages := []struct {
		name, parallelism, interval string
		cause                       why.Cause
		words                       string
	}{
		{"healthy", "1", "1h", "", `^Nothing holds healthy back: it reads [\d.]+ records a second`},
		{"slow", "1", "1h", why.Slow, `The slowest step is "work": subtask 0 on \S+ is busy`},
		{"calls", "1", "1h", why.Slow, `The slowest step is "ask": .* waits for its calls`},
		{"hot", "2", "1h", why.HotKey, `The key "whale" is hot`},
		{"watermark", "1", "1h", why.Watermark, `The split "clock#1" of "ticks" holds the watermark`},
		{"barrier", "2", "500ms", why.Barrier, `Checkpoint \d+ has waited \S+ for subtask 1 of "work" on \S+, which is busy`},
		{"commit", "1", "1h", why.Commit, `A commit keeps failing.*\n.*operator "out".*the warehouse is closed`},
		{"loop", "1", "1h", why.RestartLoop, `The first error, in attempt 1, was:\n.*the disk is full(?s).*The latest.*the lock file`},
		{"table", "1", "1h", why.Table, `"convert" takes no records until its broadcast table is loaded from "rates"`},
		{"wide", "64", "1h", why.Slots, `It waits for slots: it needs 64, and \d+ of the cluster's 12 are free`},
	}
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 12})
	var submits []*cluster.Command
	for _, s := range stages {
		kind := s.name
		if s.cause == why.Slots {
			kind = "healthy"
		}
		submits = append(submits, c.Begin(stage(t, s.name, s.parallelism, s.interval, "--stage", kind)...))
	}
	for i, s := range stages {
		if r := submits[i].Result(); r.Code != 0 {
			t.Fatal(r)
		}
		words := regexp.MustCompile(s.words)
		var text string
		for began := time.Now(); ; time.Sleep(200 * time.Millisecond) {
			text = c.Must("why", s.name)
			if words.MatchString(text) && firstCause(t, c, s.name) == s.cause {
				break
			}
			if time.Since(began) > cluster.Patience {
				t.Fatalf("want %q and the words %s, got:\n%s", s.cause, words, text)
			}
		}
		t.Log(text)
		c.Must("cancel", s.name)
	}
	c.Run("why", "absent").Refused(t, 1, "absent")
}

func TestAdviceAfterABadRecord(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{TaskManagers: 1, Slots: 2})
	input := filepath.Join(c.Dir, "numbers")
	if err := os.WriteFile(input, []byte("1\nnot a number\n3\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	c.Must(stage(t, "unlucky", "1", "200ms", "--stage", "unlucky")...)
	c.Must(stage(t, "rejected", "1", "1h", "--stage", "lines", "--file", input)...)
	var skip []string
	for _, name := range []string{"unlucky", "rejected"} {
		for _, command := range []string{"wait", "why", "status"} {
			r := c.Run(command, name)
			skip = regexp.MustCompile("`weir resume " + name + "(?: --skip '?([^'`]+))?").FindStringSubmatch(r.Stdout + r.Stderr)
			if skip == nil || skip[1] == "" {
				t.Fatalf("--skip is not the first advice of %v", r)
			}
		}
	}
	c.Must("resume", "rejected", "--skip", skip[1])
	c.AwaitFinished("rejected")

	c.Must("upgrade", "unlucky", cluster.Binary(t, "e2e/jobs/stalls"), "--", "--stage", "mended")
	if text := c.Must("why", "unlucky"); strings.Contains(text, "panic") {
		t.Errorf("after the upgrade, why quotes the old version:\n%s", text)
	}
}

func firstCause(t *testing.T, c *cluster.Cluster, name string) why.Cause {
	var answer why.Answer
	if err := json.Unmarshal([]byte(c.Must("why", name, "--json")), &answer); err != nil {
		t.Fatal(err)
	}
	if len(answer.Findings) == 0 {
		return ""
	}
	return answer.Findings[0].Cause
}
