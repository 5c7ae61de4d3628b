package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/jobmanager/why"
)

func whyCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "why NAME", Short: "Say what holds a job back", Args: arguments("NAME")}
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		job, err := c.Status(ctx, args[0])
		if err != nil {
			return err
		}
		answer := why.Explain(job)
		if *asJSON {
			return encodeJSON(answer)
		}
		fmt.Println(answer.Summary)
		for _, f := range answer.Findings {
			fmt.Printf("\n%s\n", printable(f.Text))
			if f.Detail != "" {
				fmt.Println(indent(printable(f.Detail)))
			}
			if f.Advice != "" {
				fmt.Println(printable(f.Advice))
			}
		}
		printRemedies(answer)
		return nil
	})
	return cmd
}

func printRemedies(answer why.Answer) {
	if advice := answer.Advice(); advice != "" {
		fmt.Printf("\n%s\n", printable(advice))
	}
}
