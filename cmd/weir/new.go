package main

import (
	"github.com/spf13/cobra"

	"github.com/weirstream/weir/client/scaffold"
)

func newCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "new DIR",
		Short: "Write a Go module with a job and its test",
		Long:  "Write a Go module with a job, its test, and a copy of this version of Weir's library. Nothing is overwritten.",
		Args:  arguments("DIR"),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := scaffold.Write(args[0]); err != nil {
				return err
			}
			notef("wrote a job to %s: in that folder, try `go test` and `weir run .`", args[0])
			return nil
		},
	}
}
