package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/internal/plan"
)

func upgradeCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade NAME JOB [flags] [-- JOB ARGS]",
		Short: "Replace a job's code and keep its state",
		Long: "Show what becomes of each state, then switch the job to new code at a checkpoint. If the new version\n" +
			"fails or is stuck before its first checkpoint, the old one comes back. Settings that are not given stay as\n" +
			"they are, and so do the job's arguments unless there is a -- or --install.\n" + jobHelp,
	}
	job := jobFlags(cmd, "NAME", "JOB")
	dryRun := cmd.Flags().Bool("dry-run", false, "only show what would happen, with the sizes of large states too, and exit 1 on a mismatch")
	install := cmd.Flags().Bool("install", false, "submit the job if there is none, and do nothing if it has not changed")
	patienceFlag(cmd, &job.Patience)
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if job.From != "" && !*install {
			return wrongCallf("--from needs --install: an upgrade keeps the job's own state")
		}
		job.Name = args[0]
		var preview *weirpb.UpgradeResponse
		stop := func() {}
		result, err := c.Upgrade(ctx, *job, client.UpgradeOptions{
			KeepArgs: cmd.ArgsLenAtDash() < 0 && !*install, Install: *install, Measure: *dryRun,
			Review: func(r *weirpb.UpgradeResponse) bool {
				preview = r
				if !*asJSON {
					printStateChanges(r)
					for _, sentence := range r.Rewinds {
						fmt.Println(printable(sentence))
					}
				}
				if *dryRun || mismatch(r) != nil {
					return false
				}
				stop = showWaits(ctx, c, job.Name)
				return true
			},
		})
		stop()
		if err != nil {
			return err
		}
		if *asJSON {
			result.States, result.Unmeasured = preview.States, preview.Unmeasured // Only the preview has their sizes.
			return errors.Join(printJSON(result), mismatch(result))
		}
		if err := mismatch(result); err != nil {
			return err
		}
		notef("%s %s", job.Name, upgradeVerdict(result.Action, *dryRun))
		return nil
	})
	return cmd
}

// mismatch says why an upgrade cannot go ahead, or is nil.
func mismatch(r *weirpb.UpgradeResponse) error {
	if r.Refusal != "" {
		return errors.New(r.Refusal)
	}
	var err error
	for _, s := range r.States {
		if s.Fate == string(plan.Refused) {
			err = errors.Join(err, fmt.Errorf("state %s/%s: %s", s.Operator, s.State, s.Detail))
		}
	}
	return err
}

func printStateChanges(r *weirpb.UpgradeResponse) {
	if len(r.States) == 0 {
		return
	}
	t := newTable("STATE", "FATE", "ENTRIES", "SIZE", "DETAIL")
	for _, s := range r.States {
		entries, bytes := number(s.Entries), size(s.Bytes)
		if r.Unmeasured {
			entries, bytes = "-", "-"
		}
		t.row(s.Operator+"/"+s.State, s.Fate, entries, bytes, s.Detail)
	}
	t.flush()
}

func upgradeVerdict(action weirpb.UpgradeResponse_Action, dryRun bool) string {
	verb := "is"
	if dryRun {
		verb = "would be"
	}
	switch action {
	case weirpb.UpgradeResponse_INSTALLED:
		return verb + " installed"
	case weirpb.UpgradeResponse_UNCHANGED:
		return "is up to date"
	}
	return verb + " upgraded"
}
