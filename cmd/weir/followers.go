package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

// standbyFlag defines --standby. The value stays nil unless the flag is given.
func standbyFlag(cmd *cobra.Command, value **bool) {
	cmd.Flags().BoolFunc("standby", "keep a second copy of the job's state on spare slots, to take over after a failure; --standby=false ends that", func(text string) error {
		on, err := strconv.ParseBool(text)
		*value = &on
		return err
	})
}

// describeFollowers says where followers are and how far they have come. It returns nothing for nil.
func describeFollowers(f *weirpb.FollowerStatus) string {
	switch {
	case f == nil:
		return ""
	case f.Obstacle != "":
		return "none: " + f.Obstacle
	}
	return "on " + strings.Join(f.Taskmanagers, ", ") + ": " + describeLag(f)
}

func describeLag(f *weirpb.FollowerStatus) string {
	switch {
	case !f.Loaded && f.Left == nil:
		return "starting"
	case !f.Loaded:
		return fmt.Sprintf("%s of %s loaded, about %v left", size(f.DoneBytes), size(f.TotalBytes), max(f.Left.AsDuration().Round(time.Second), time.Second))
	case f.CheckpointsBehind == 0:
		return "level with the last checkpoint"
	case f.CheckpointsBehind == 1:
		return "1 checkpoint behind, for " + short(f.Behind.AsDuration())
	}
	return fmt.Sprintf("%d checkpoints behind, for %s", f.CheckpointsBehind, short(f.Behind.AsDuration()))
}

// describeProgress says how far an operation's followers have come, as an addition to a sentence.
func describeProgress(job *weirpb.JobStatus) string {
	if job.Followers == nil {
		return ""
	}
	return " (" + describeLag(job.Followers) + ")"
}

// showStopFirst says why the job has to stop before its state is loaded, unless that was said or was so before.
func (w *waits) showStopFirst(job *weirpb.JobStatus) {
	if first := job.StoppedFirst; first != nil && !proto.Equal(first, w.last.GetStoppedFirst()) {
		w.screen.println(job.Name + ": it stops first and then restores its state, because " + first.Failure.GetMessage())
	}
}
