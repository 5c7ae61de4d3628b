package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/jobmanager/describe"
)

func rollbackCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Return a job to how it was before its last upgrade or edit",
		Long: "Show which output would be written again, then return the job to the checkpoint, binary, arguments and settings\n" +
			"from before its last upgrade or edit, which it keeps for a day. If that version fails before its first checkpoint,\n" +
			"the job is as it was.",
		Args: arguments("NAME"),
	}
	to := cmd.Flags().Uint64("to", 0, "go back to the checkpoint with this `id`, as weir checkpoints lists it")
	dryRun := cmd.Flags().Bool("dry-run", false, "only show what would happen")
	yes := yesFlag(cmd)
	var wait time.Duration
	patienceFlag(cmd, &wait)
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		name := args[0]
		if cmd.Flags().Changed("to") && *to == 0 {
			return wrongCallf("there is no checkpoint 0")
		}
		preview, err := c.PreviewRollback(ctx, name, *to)
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(preview)
		} else {
			fmt.Print(printable(describe.Rollback(name, preview)))
		}
		if err == nil && !*dryRun && !*yes {
			err = confirm(ctx, "Roll "+name+" back?")
		}
		if err != nil || *dryRun {
			return err
		}
		id := preview.Checkpoint.Barrier.Checkpoint
		stop := showWaits(ctx, c, name)
		err = c.Rollback(ctx, name, id, wait)
		stop()
		if err == nil {
			notef("%s is rolled back to checkpoint %d", name, id)
		}
		return err
	})
	return cmd
}

// noteRollbackPoints adds to `checkpoints` those that are kept from before an upgrade or an edit.
func noteRollbackPoints(job *weirpb.JobStatus) {
	for _, point := range job.RollbackPoints {
		notef("checkpoint %d is kept from before an %s, for `weir rollback`, until %s: %s",
			point.Checkpoint.Barrier.Checkpoint, point.Change, utc(point.Expires), client.CheckpointURL(job, point.Checkpoint))
	}
}
