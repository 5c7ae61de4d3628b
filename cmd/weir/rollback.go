package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
)

// shownSplits is how many splits `rollback` prints. With --json it has more.
const shownSplits = 10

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
			fmt.Print(printable(describeRollback(name, preview)))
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

func describeRollback(name string, r *weirpb.RollbackResponse) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	back, last := r.Checkpoint.Barrier.Checkpoint, r.Last.Barrier.Checkpoint
	line("%s would go back to checkpoint %d of %s, with the binary %.6x.", name, back, utc(r.Checkpoint.Triggered), r.BinarySha256)
	for _, point := range r.Undoes {
		line("That undoes the %s after checkpoint %d.", point.Change, point.Checkpoint.Barrier.Checkpoint)
	}
	if r.FirstAttempt > r.LastAttempt {
		line("It has not run since, so no output is written again.")
		return text.String()
	}
	line("Since then, in attempts %d to %d, it has come as far as checkpoint %d of %s.", r.FirstAttempt, r.LastAttempt, last, utc(r.Last.Triggered))
	if r.Committed < last {
		line("The output after checkpoint %d may be committed only in part.", max(r.Committed, back))
	}
	line("No output is taken back:")
	for _, sink := range r.Sinks {
		line("  %s", describeSink(sink, back))
	}
	if len(r.Splits) > 0 {
		line("This input is read again:")
	}
	shown := r.Splits[:min(len(r.Splits), shownSplits)]
	for _, split := range shown {
		line("  source %q, %s: %s", split.Operator, split.Name, describeStretch(split.From, split.To))
	}
	if more := len(r.Splits) - len(shown) + int(r.MoreSplits); more > 0 {
		line("  and %d more splits", more)
	}
	return text.String()
}

func describeSink(sink *weirpb.RollbackResponse_Sink, back uint64) string {
	name := fmt.Sprintf("sink %q", sink.Operator)
	if sink.Folder != "" {
		name += " in " + sink.Folder
	}
	if !sink.Present {
		return fmt.Sprintf("%s comes back, and gets all its output after checkpoint %d", name, back)
	}
	verb, fate := "committed", "gets that stretch again"
	if sink.WritesAtOnce {
		verb = "written"
	}
	if !sink.ComesBack {
		fate = "is then removed"
	}
	return fmt.Sprintf("%s keeps all that it has %s after checkpoint %d, and %s", name, verb, back, fate)
}

// describeStretch says how a split's position has moved. Of a position that is an object, it shows the fields that differ.
func describeStretch(from, to string) string {
	var before, after map[string]json.RawMessage
	switch {
	case from == "":
		return "from its start"
	case to == "":
		return "to its end"
	case json.Unmarshal([]byte(from), &before) != nil || json.Unmarshal([]byte(to), &after) != nil:
		return fmt.Sprintf("from %s to %s", from, to)
	}
	var moves []string
	for _, field := range slices.Sorted(maps.Keys(before)) {
		if after[field] != nil && !bytes.Equal(before[field], after[field]) {
			moves = append(moves, fmt.Sprintf("%s from %s to %s", field, before[field], after[field]))
		}
	}
	return strings.Join(moves, ", ")
}

// noteRollbackPoints adds to `checkpoints` those that are kept from before an upgrade or an edit.
func noteRollbackPoints(job *weirpb.JobStatus) {
	for _, point := range job.RollbackPoints {
		notef("checkpoint %d is kept from before an %s, for `weir rollback`, until %s: %s",
			point.Checkpoint.Barrier.Checkpoint, point.Change, utc(point.Expires), client.CheckpointURL(job, point.Checkpoint))
	}
}

// describeRollbackPoint says where a plain `weir rollback` would take a job, if anywhere.
func describeRollbackPoint(job *weirpb.JobStatus) string {
	if len(job.RollbackPoints) == 0 {
		return ""
	}
	point := job.RollbackPoints[len(job.RollbackPoints)-1]
	return fmt.Sprintf("to before the %s of %s, until %s", point.Change, ago(job.Now, point.Checkpoint.Triggered), utc(point.Expires))
}
