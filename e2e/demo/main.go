// Demo counts words on a cluster of real processes, kills a TaskManager on the
// way, and checks that the output is exact. `make demo` runs it.
package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/e2e/cluster"
)

const (
	lines, wordsPerLine = 40_000, 8
	linesPerSecond      = "5000"
)

func main() { cluster.Main(demo) }

func demo(t cluster.T) {
	step("Building Weir and the word count")
	wordcount := cluster.Binary(t, "examples/wordcount")
	cluster.Binary(t, "cmd/weir")

	step("Starting a JobManager and three TaskManagers")
	began := time.Now()
	c := cluster.Start(t, cluster.Options{TaskManagers: 3})
	weir := func(args ...string) (wait func()) { return show(t, c, args) }
	weir("jobmanager", "status")()

	step("Submitting a job that reads %d lines, %s a second", lines, linesPerSecond)
	text := prose()
	check(t, os.WriteFile(filepath.Join(c.Dir, "book.txt"), []byte(text), 0o600))
	check(t, os.Symlink(wordcount, filepath.Join(c.Dir, "wordcount")))
	weir("submit", "./wordcount", "--parallelism", "2", "--checkpoint-interval", "1s",
		"--", "--input", "book.txt", "--output", "counts", "--rate", linesPerSecond)()
	finished := weir("wait", "wordcount")

	job := c.AwaitCheckpoints("wordcount", 3)
	time.Sleep(400 * time.Millisecond) // So that there is work since the last checkpoint to lose.
	victim := c.TaskManager(job.Taskmanagers[0])
	step("kill -9 %d, which is TaskManager %s", victim.PID(), victim.ID())
	killed := time.Now()
	victim.Kill()
	c.AwaitRecovery("wordcount", job.Attempt)
	recovery := time.Since(killed)
	finished()

	step("Checking the output against a plain loop over the text")
	got, want := cluster.Committed(t, filepath.Join(c.Dir, "counts")), count(text)
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Fatalf("the output is wrong: it has %d lines, and the text has %d words", len(got), len(want))
	}
	fmt.Printf("All %d lines are there, each once. The job ran again %v after the kill, and all this took %v.\n",
		len(got), recovery.Round(time.Millisecond), time.Since(began).Round(100*time.Millisecond))
}

func step(format string, args ...any) { fmt.Printf("\n== "+format+"\n", args...) }

// show prints a command and starts it. Its output goes through a pipe, so that it comes as plain lines.
func show(t cluster.T, c *cluster.Cluster, args []string) (wait func()) {
	fmt.Println("$ weir", strings.Join(args, " "))
	ctx, cancel := context.WithTimeout(context.Background(), cluster.Patience)
	t.Cleanup(cancel)
	cmd := c.Command(ctx, args...)
	cmd.Stdout = struct{ io.Writer }{os.Stdout}
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	return func() { check(t, cmd.Wait()) }
}

func check(t cluster.T, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// prose makes a text in which a few words are common and most are rare.
func prose() string {
	var text strings.Builder
	rank := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.2, 1, 20_000)
	for range lines {
		for range wordsPerLine {
			fmt.Fprintf(&text, "w%d ", rank.Uint64())
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// count returns the lines that the job must write.
func count(text string) (output []string) {
	seen := make(map[string]int)
	for word := range strings.FieldsSeq(text) {
		seen[word]++
		output = append(output, fmt.Sprintf(`{"word":%q,"count":%d}`, word, seen[word]))
	}
	return output
}
