package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirstream/weir/client"
	"github.com/weirstream/weir/jobmanager/describe"
)

func logsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print what a job's workers wrote",
		Long:  "Print what a job's workers wrote, in all attempts. Each TaskManager keeps the last 4 to 8 MiB.",
		Args:  arguments("NAME"),
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job ends")
	asJSON := jsonFlag(cmd)
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		if err := noteMissingLogs(ctx, c, args[0]); err != nil {
			return err
		}
		var current string
		return c.Logs(ctx, args[0], *follow, func(taskmanager string, text []byte) error {
			if *asJSON {
				return printLinesJSON(taskmanager, text)
			}
			if taskmanager != current {
				current = taskmanager
				notef("==> TaskManager %s <==", taskmanager)
			}
			_, err := os.Stdout.Write(text)
			return err
		})
	})
	return cmd
}

func noteMissingLogs(ctx context.Context, c *client.Client, name string) error {
	job, err := c.Status(ctx, name)
	if err != nil {
		return err
	}
	cluster, err := c.Cluster(ctx)
	if err != nil {
		return err
	}
	for _, note := range describe.MissingLogs(job, cluster) {
		notef("%s", printable(note))
	}
	return nil
}

func printLinesJSON(taskmanager string, text []byte) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	for line := range bytes.Lines(text) {
		if err := encoder.Encode(map[string]string{"taskmanager": taskmanager, "line": string(bytes.TrimSuffix(line, []byte("\n")))}); err != nil {
			return err
		}
	}
	return nil
}

func profileCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "profile NAME",
		Short:   "Save a CPU or heap profile of one of a job's workers",
		Example: "  go tool pprof -http=localhost:0 $(weir profile wordcount)",
		Args:    arguments("NAME"),
	}
	flags := cmd.Flags()
	kind := flags.String("kind", "cpu", "the `kind` of profile: cpu, heap, allocs or goroutine")
	duration := flags.Duration("duration", 10*time.Second, "how long a CPU profile runs, at most a minute")
	subtask := flags.Uint32("subtask", 0, "profile the worker that runs the subtask with this `number`")
	output := flags.StringP("output", "o", "", "the `file` to write (default: NAME-KIND.pprof)")
	cmd.RunE = g.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		data, err := c.Profile(ctx, args[0], *subtask, *kind, *duration)
		if err != nil {
			return err
		}
		if *output == "" {
			*output = args[0] + "-" + *kind + ".pprof"
		}
		if err := os.WriteFile(*output, data, 0o666); err != nil {
			return err
		}
		fmt.Println(*output)
		return nil
	})
	return cmd
}
