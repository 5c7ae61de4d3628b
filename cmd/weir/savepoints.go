package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirstream/weir/client"
)

// retentionFlags defines the flags that say which snapshots a job keeps.
func retentionFlags(flags *pflag.FlagSet, job *client.Job) {
	flags.Func("retain", "keep this `many` checkpoints (default 3)", setCount(&job.Retain))
	flags.Func("savepoint-every", "write a savepoint once in each `duration`, such as 1h, or never if it is 0", func(text string) error {
		every, err := time.ParseDuration(text)
		if err != nil || every < 0 {
			return errors.New("want a time such as 30m or 24h, or 0")
		}
		job.SavepointEvery = &every
		return nil
	})
	flags.Func("keep", "keep this `many` of those savepoints (default 5)", setCount(&job.Keep))
}

func setCount(count *uint32) func(string) error {
	return func(text string) error {
		n, err := strconv.ParseUint(text, 10, 32)
		if err != nil || n == 0 {
			return errors.New("want a whole number of at least 1")
		}
		*count = uint32(n)
		return nil
	}
}

func savepointsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "savepoints NAME",
		Short: "List a job's savepoints",
		Long:  "List a job's savepoints, oldest first, also after the job is deleted. `submit --from` takes a location.",
		Args:  arguments("NAME"),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		savepoints, err := c.Savepoints(ctx, args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSONList(savepoints)
		}
		t := newTable("TAKEN", "SIZE", "ORIGIN", "LOCATION")
		for _, s := range savepoints {
			if s.Problem == "" {
				t.row(utc(s.Taken), size(s.Bytes), s.Origin, s.Location)
			} else {
				t.row(utc(s.Taken), "?", s.Origin, s.Location+" ("+s.Problem+")")
			}
		}
		t.flush()
		return nil
	})
	return cmd
}
