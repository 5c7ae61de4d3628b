package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/weirstream/weir/client"
)

func auditCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [NAME]",
		Short: "Show who changed which job, and when",
		Long: "Show who changed a job, or any job or credentials, oldest first. The cluster keeps the last 2,000 changes.\n" +
			"The outcome is unknown while a change is under way, and stays so if its command or its leader ended first.",
		Args: cobra.MaximumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		changes, err := c.Changes(ctx, append(args, "")[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSONList(changes)
		}
		t := newTable("TIME", "WHO", "JOB", "ACTION", "OUTCOME")
		for _, change := range changes {
			who := change.Who
			if change.ByLink {
				who += " (dashboard)"
			}
			t.row(utc(change.Time), who, cmp.Or(change.Job, "-"), change.Action, cmp.Or(change.Outcome, "unknown"))
		}
		t.flush()
		return nil
	})
	return cmd
}
