package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/snapshot"
)

func eraseCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "erase NAME KEY", Short: "Remove a key from all of a job's state, checkpoints and local files", Args: keyArguments("NAME", "KEY")}
	cmd.Long = cmd.Short + ".\nThat also deletes the job's earlier checkpoints, its workers' logs and the text of its past failures.\n" +
		"With --to, NAME may be a savepoint, of which a copy without the key is written."
	e, jsonKey := newEditor(g, cmd), jsonKeyFlag(cmd)
	state := cmd.Flags().String("state", "", "erase only from this `operator` or operator/state")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		target := snapshot.Target{State: *state, Key: args[1], JSON: *jsonKey}
		response, err := e.run(cmd.Context(), args[0], func(d *snapshot.Draft) error { return d.Erase(cmd.Context(), target) })
		if err != nil || e.dryRun {
			return err
		}
		if !*e.asJSON && e.changesJob() {
			printOutOfReach(response)
		}
		return unfinishedErasure(response)
	}
	return cmd
}

func printOutOfReach(response *weirpb.EditStateResponse) {
	if len(response.Snapshots) > 0 {
		fmt.Println("These snapshots may still hold the key:")
	}
	for _, url := range response.Snapshots {
		fmt.Println(indent(printable(url)))
	}
	for _, id := range response.AbsentTaskmanagers {
		fmt.Printf("TaskManager %s is down, so its disk may still hold the key.\n", printable(id))
	}
	fmt.Print(`Out of reach: the job's input and output, mentions within other keys' values or operator state, copies and backups,
failures quoted in a daemon's own log or in etcd's files, and any TaskManager that is down, until it comes back.
`)
}

// unfinishedErasure says where Weir itself may still have the key, or is nil.
func unfinishedErasure(response *weirpb.EditStateResponse) error {
	var left []error
	for _, id := range response.Report.WaitingRecords {
		left = append(left, fmt.Errorf("operator %q has records that wait to be handled, which may be of that key", id))
	}
	for _, id := range response.Report.UncommittedOutput {
		left = append(left, fmt.Errorf("operator %q has output that may not be committed yet, which may hold that key", id))
	}
	for _, reason := range response.Unconfirmed {
		left = append(left, errors.New(reason))
	}
	if left == nil {
		return nil
	}
	return fmt.Errorf("the key is gone from the state, but erase it again once the job has got past this:\n%w", errors.Join(left...))
}
