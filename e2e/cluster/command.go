package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"
)

// Result is what a weir command did.
type Result struct {
	Args           []string
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("weir %s: exit %d\n%s%s", strings.Join(r.Args, " "), r.Code, r.Stdout, r.Stderr)
}

// Command is a weir command that has been started.
type Command struct {
	*exec.Cmd
	// Result waits for the command to end, which it is made to after [Patience].
	Result func() Result
}

// Command returns a weir command against the cluster, for the caller to start.
func (c *Cluster) Command(ctx context.Context, args ...string) *exec.Cmd {
	c.t.Helper()
	cmd := exec.CommandContext(ctx, Binary(c.t, "cmd/weir"), args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = c.Dir, c.env, Patience
	return cmd
}

// Begin starts a weir command against the cluster.
func (c *Cluster) Begin(args ...string) *Command {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	var stdout, stderr bytes.Buffer
	cmd := c.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Start(); err != nil {
		cancel()
		c.t.Fatalf("%v", err)
	}
	result := sync.OnceValue(func() Result {
		_ = cmd.Wait()
		return Result{args, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	})
	c.t.Cleanup(func() {
		cancel()
		result()
	})
	return &Command{cmd, result}
}

// Run runs a weir command against the cluster, however it ends.
func (c *Cluster) Run(args ...string) Result {
	c.t.Helper()
	return c.Begin(args...).Result()
}

// Must runs a weir command that has to succeed, and returns its stdout, trimmed.
func (c *Cluster) Must(args ...string) string {
	c.t.Helper()
	r := c.Run(args...)
	if r.Code != 0 {
		c.t.Fatalf("%s", r)
	}
	return strings.TrimSpace(r.Stdout)
}

// Refused checks that a command ended with an exit code and one error, which
// has every one of the phrases and no stack trace.
func (r Result) Refused(t T, code int, phrases ...string) {
	t.Helper()
	if r.Code != code || strings.Count("\n"+r.Stderr, "\nweir: ") != 1 || strings.Contains(r.Stderr, "goroutine ") || strings.Contains(r.Stderr, "rpc error") {
		t.Errorf("want exit %d and one plain error, got:\n%s", code, r)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.Stderr, phrase) {
			t.Errorf("want %q in the error, got:\n%s", phrase, r)
		}
	}
}
