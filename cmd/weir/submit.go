package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/internal/shell"
)

const jobHelp = "JOB is a Go package that calls stream.Main, or its binary. What follows -- goes to the job."

// jobFlags defines the settings of a job. It also takes the named arguments, the
// last of which is the job's program, and the job's own after "--".
func jobFlags(cmd *cobra.Command, names ...string) *client.Job {
	job := &client.Job{}
	flags := cmd.Flags()
	flags.SortFlags = false
	if len(names) == 1 {
		flags.StringVar(&job.Name, "name", "", "the job's `name` (default: the one it passes to stream.Main)")
	}
	flags.VarP(parallelism{&job.Parallelism, &job.MaxParallelism}, "parallelism", "p", "how many slots the job runs in, or a range to autoscale in (default: the snapshot's, or 1)")
	flags.Var((*backend)(&job.Backend), "backend", "where keyed state lives: in memory, or on disk (default: the snapshot's, or heap)")
	flags.DurationVar(&job.CheckpointInterval, "checkpoint-interval", 0, "the time between checkpoints (default: the snapshot's, or 5s)")
	retentionFlags(flags, job)
	standbyFlag(cmd, &job.Standby)
	flags.StringVar(&job.From, "from", "", "start from a `snapshot`: the path or URL of a savepoint, a checkpoint or a job's folder in storage")
	flags.StringArrayVar(&job.DropState, "drop-state", nil, "leave a stored state behind, named as `operator/state`; may be repeated")
	flags.StringArrayVar(&job.DropField, "drop-field", nil, "lose a stored field that the new type lacks, named as `operator/state/Field`; may be repeated")
	flags.Var((*instant)(&job.RewindTime), "rewind-time", "set stored watermarks back to this time, such as "+exampleInstant)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
			return fmt.Errorf("%w: the job's own flags go after --", err)
		}
		return err
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, job.Args = args[:dash], args[dash:]
		}
		switch {
		case flags.Changed("checkpoint-interval") && job.CheckpointInterval <= 0:
			return errors.New("--checkpoint-interval must be more than zero")
		case flags.Changed("from") && job.From == "":
			// This is most likely an unset shell variable. Starting with no state would not be what the user meant.
			return errors.New("--from is empty")
		}
		if err := arguments(names...)(cmd, args); err != nil {
			return err
		}
		job.Program = args[len(args)-1]
		return nil
	}
	return job
}

func submitCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "submit JOB [flags] [-- JOB ARGS]",
		Short:   "Start a job on a cluster",
		Long:    "Start a job on a cluster, and print its name.\n" + jobHelp,
		Example: "  weir submit ./examples/wordcount --parallelism 2 -- --input books --output counts",
	}
	job := jobFlags(cmd, "JOB")
	wait := cmd.Flags().Bool("wait", false, "show progress until the job ends, and exit 0 only if it finished")
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
		for _, name := range []string{"drop-state", "drop-field", "rewind-time"} {
			if cmd.Flags().Changed(name) && job.From == "" {
				return wrongCallf("--%s needs --from", name)
			}
		}
		console.draw("starting " + job.Program)
		status, err := c.Submit(ctx, *job)
		console.draw("")
		if err != nil {
			return err
		}
		if !*asJSON {
			fmt.Println(status.Name)
		}
		if job.From != "" && !*asJSON {
			notef("%s has parallelism %d, backend %s and checkpoint interval %v",
				status.Name, status.Parallelism, (*backend)(&status.Backend), status.CheckpointInterval.AsDuration())
		}
		if *wait {
			return waitFor(ctx, c, status.Name, *asJSON)
		}
		if *asJSON {
			return printJSON(status)
		}
		notef("%s", headline(status))
		return nil
	})
	return cmd
}

func runCommand() *cobra.Command {
	var config client.PrivateConfig
	cmd := &cobra.Command{
		Use:   "run JOB [flags] [-- JOB ARGS]",
		Short: "Run a job to its end on a private cluster",
		Long: "Run a job to its end on a private cluster of real processes. What the job prints goes to stdout.\n" +
			"With --data, running it again goes on from the last checkpoint.\n" + jobHelp,
		Example: "  weir run ./examples/wordcount -- --input README.md --output counts",
	}
	job := jobFlags(cmd, "JOB")
	flags := cmd.Flags()
	flags.StringVar(&config.Dir, "data", "", "keep the cluster and its checkpoints in this `folder`")
	flags.Var(new(byteSize), "memory", "the memory that the job's slots share (default: half of the machine's)")
	flags.String("secrets", "", "the `folder` that stream.Secret reads from")
	skip := skipFlag(cmd)
	patienceFlag(cmd, &job.Patience)
	logs := flags.Bool("logs", false, "show the logs of the job and of the daemons on stderr")
	flags.Bool("wait", true, "")
	flags.Lookup("wait").Hidden = true // It always waits, but takes all the flags of submit.
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		for _, name := range []string{"memory", "secrets"} {
			if flags.Changed(name) {
				config.TaskManagerFlags = append(config.TaskManagerFlags, "--"+name, flags.Lookup(name).Value.String())
			}
		}
		config.Stdout = console.share(os.Stdout)
		if *logs {
			config.Logs = console.share(os.Stderr)
		}
		config.Weir, err = os.Executable()
		if err != nil {
			return err
		}
		return runPrivately(cmd.Context(), config, *job, *skip, *asJSON)
	}
	return cmd
}

func runPrivately(interrupt context.Context, config client.PrivateConfig, job client.Job, skip []string, asJSON bool) (err error) {
	private, ctx, err := client.StartPrivate(interrupt, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, private.Close()) }()
	console.draw("starting " + job.Program)
	stop := func() {}
	if earlier, _ := private.Jobs(ctx); len(earlier) > 0 {
		stop = showWaits(ctx, private.Client, earlier[0].Name)
	}
	status, err := private.Launch(ctx, job, skip)
	stop()
	console.draw("")
	if err == nil {
		status, err = follow(ctx, private.Client, status.Name)
	}
	switch {
	case interrupt.Err() != nil && config.Dir != "":
		return errors.New("interrupted: the same command goes on from here")
	case interrupt.Err() != nil:
		return errors.New("interrupted")
	case err != nil:
		return err
	}
	if asJSON {
		err = printJSON(status)
	}
	return errors.Join(err, outcome(status, rerunAdvice(status, config.Dir)))
}

func rerunAdvice(job *weirpb.JobStatus, dir string) string {
	if dir == "" {
		return "With --data DIR, a job keeps its checkpoints and can go on after a failure."
	}
	if position := lastFailure(job).GetSkip(); position != "" {
		return "To go on without that record, add --skip " + shell.Quote(position)
	}
	return "Once the cause is mended, the same command goes on from the last checkpoint."
}
