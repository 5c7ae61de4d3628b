// Weir runs the daemons of a cluster, and submits and manages its jobs.
// docs/reference/cli.md describes the commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirstream/weir/client"
)

const (
	exitFailed    = 1
	exitWrongCall = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean end, and a second one does not wait for it.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:]))
}

// execute runs a command line, and returns the exit code.
func execute(ctx context.Context, args []string) int {
	g := &globals{}
	root := rootCommand(g)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "weir:", printable(err.Error()))
	if _, wrong := errors.AsType[wrongCall](err); wrong || !g.parsed {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
		return exitWrongCall
	}
	return exitFailed
}

// wrongCall is a mistake in the command line.
type wrongCall struct{ error }

func wrongCallf(format string, args ...any) error { return wrongCall{fmt.Errorf(format, args...)} }

func rootCommand(g *globals) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:               "weir",
		Short:             "Weir runs stateful stream-processing jobs written in Go, exactly once.",
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return g.complete(cmd) },
	}
	g.define(root.PersistentFlags())
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Start a job",
		newCommand(),
		runCommand(),
		submitCommand(g),
	)
	section("Look at jobs",
		jobsCommand(g),
		statusCommand(g),
		whyCommand(g),
		waitCommand(g),
		logsCommand(g),
		checkpointsCommand(g),
		savepointsCommand(g),
		stateCommand(g),
		profileCommand(g),
		auditCommand(g),
		uiCommand(g),
	)
	section("Change a job",
		savepointCommand(g),
		stopCommand(g),
		cancelCommand(g),
		resumeCommand(g),
		rescaleCommand(g),
		upgradeCommand(g),
		rollbackCommand(g),
		eraseCommand(g),
		deleteCommand(g),
	)
	section("Run a cluster",
		group("jobmanager", "Start or ask the daemon that coordinates a cluster", jobManagerStartCommand(g), clusterCommand(g), savepointCommand(g)),
		group("taskmanager", "Start the daemon that runs jobs on a machine", taskManagerStartCommand(g)),
		credentialsCommand(g),
		readyCommand(),
	)
	root.AddCommand(versionCommand())
	return root
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// withClient makes a command's RunE out of a function that needs the cluster.
func (g *globals) withClient(run func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := g.client()
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), c, args)
	}
}

// client returns a client of the cluster that the global flags name.
func (g *globals) client() (*client.Client, error) {
	path, err := g.awaitCredentials(time.Second)
	if err != nil {
		return nil, err
	}
	return client.New(g.jobManagers, path)
}

// awaitCredentials returns the path of the credentials once that file exists. It waits because a
// JobManager that has just started may not have written the file yet.
func (g *globals) awaitCredentials(patience time.Duration) (string, error) {
	path, err := g.credentialsPath()
	if err != nil {
		return "", err
	}
	for began := time.Now(); time.Since(began) < patience; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	return "", fmt.Errorf("there are no credentials at %s, so no JobManager can be reached: start one here with `weir jobmanager start`, "+
		"or copy a cluster's file there, or name it with --credentials", path)
}
