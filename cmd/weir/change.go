package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
)

func savepointCommand(g *globals) *cobra.Command {
	return takeSavepoint(g, &client.SavepointOptions{}, &cobra.Command{
		Use:   "savepoint NAME",
		Short: "Save a job's state while it goes on, and print where",
	})
}

func stopCommand(g *globals) *cobra.Command {
	options := &client.SavepointOptions{Stop: true}
	cmd := takeSavepoint(g, options, &cobra.Command{
		Use:   "stop NAME",
		Short: "End a job at a savepoint, and print where that is",
	})
	cmd.Flags().BoolVar(&options.Drain, "drain", false, "first run event time to its end, which fires every window; for a job that will not go on")
	return cmd
}

func takeSavepoint(g *globals, options *client.SavepointOptions, cmd *cobra.Command) *cobra.Command {
	cmd.Args = arguments("NAME")
	cmd.Flags().StringVar(&options.To, "to", "", "the `folder` to make the savepoint in: a path on this machine, or a URL (default: the cluster's storage)")
	patienceFlag(cmd, &options.Patience)
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		stop := showWaits(ctx, c, args[0])
		location, err := c.Savepoint(ctx, args[0], *options)
		stop()
		if err != nil {
			return err
		}
		if *asJSON {
			return encodeJSON(map[string]string{"savepoint": location})
		}
		fmt.Println(location)
		return nil
	})
	return cmd
}

func cancelCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel NAME",
		Short: "End a job at once, and keep its checkpoints",
		Args:  arguments("NAME"),
		RunE: g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			return noteStatus(c.Cancel(ctx, args[0]))
		}),
	}
}

func skipFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArray("skip", nil, "leave out the record at this `position`, as the failure gave it; may be repeated")
}

func resumeCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume NAME",
		Short: "Start a failed, stopped or canceled job from its last checkpoint",
		Args:  arguments("NAME"),
	}
	skip := skipFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		return noteStatus(c.Resume(ctx, args[0], *skip...))
	})
	return cmd
}

func rescaleCommand(g *globals) *cobra.Command {
	var options client.RescaleOptions
	wanted := parallelism{&options.Parallelism, &options.MaxParallelism}
	cmd := &cobra.Command{
		Use:   "rescale NAME N|MIN..MAX",
		Short: "Change a job's parallelism, or let it follow the load within a range",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("parallelism") {
				return arguments("NAME")(cmd, args)
			}
			if err := arguments("NAME", "N")(cmd, args); err != nil {
				return err
			}
			if err := wanted.Set(args[1]); err != nil {
				return fmt.Errorf("the parallelism is %q: %w", args[1], err)
			}
			return nil
		},
		RunE: g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			stop := showWaits(ctx, c, args[0])
			job, err := c.RescaleWith(ctx, args[0], options)
			stop()
			return noteStatus(job, err)
		}),
	}
	cmd.Flags().VarP(wanted, "parallelism", "p", "the same as the argument after NAME")
	standbyFlag(cmd, &options.Standby)
	patienceFlag(cmd, &options.Patience)
	return cmd
}

func deleteCommand(g *globals) *cobra.Command {
	var options client.DeleteOptions
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Remove a job that has ended, with its checkpoints but not its savepoints",
		Args:  arguments("NAME"),
		RunE: g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			if err := c.DeleteWith(ctx, args[0], options); err != nil {
				return err
			}
			notef("%s is deleted", args[0])
			return nil
		}),
	}
	cmd.Flags().BoolVar(&options.DiscardOutput, "discard-output", false, "give up the output that a failed or canceled job has in open files")
	return cmd
}

// noteStatus says where a command has left a job.
func noteStatus(job *weirpb.JobStatus, err error) error {
	if err != nil {
		return err
	}
	if job.State == weirpb.JobState_FAILED {
		return errors.New(headline(job) + ": " + lastFailure(job).GetMessage())
	}
	notef("%s", headline(job))
	return nil
}
