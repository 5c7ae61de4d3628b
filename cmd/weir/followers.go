package main

import (
	"strconv"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/jobmanager/describe"
)

// standbyFlag defines --standby. The value stays nil unless the flag is given.
func standbyFlag(cmd *cobra.Command, value **bool) {
	cmd.Flags().BoolFunc("standby", "keep a second copy of the job's state on spare slots, to take over after a failure; --standby=false ends that", func(text string) error {
		on, err := strconv.ParseBool(text)
		*value = &on
		return err
	})
}

// describeProgress says how far an operation's followers have come, as an addition to a sentence.
func describeProgress(job *weirpb.JobStatus) string {
	if job.Followers == nil {
		return ""
	}
	return " (" + describe.FollowerLag(job.Followers) + ")"
}

// showStopFirst says why the job has to stop before its state is loaded, unless that was said or was so before.
func (w *waits) showStopFirst(job *weirpb.JobStatus) {
	if first := job.StoppedFirst; first != nil && !proto.Equal(first, w.last.GetStoppedFirst()) {
		w.screen.println(job.Name + ": it stops first and then restores its state, because " + first.Failure.GetMessage())
	}
}
