package describe

import (
	"fmt"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// Followers says where followers are and how far they have come. It returns nothing for nil.
func Followers(f *weirpb.FollowerStatus) string {
	switch {
	case f == nil:
		return ""
	case f.Obstacle != "":
		return "none: " + f.Obstacle
	}
	return "on " + strings.Join(f.Taskmanagers, ", ") + ": " + FollowerLag(f)
}

// FollowerLag says how far followers have come.
func FollowerLag(f *weirpb.FollowerStatus) string {
	switch {
	case !f.Loaded && f.Left == nil:
		return "starting"
	case !f.Loaded:
		return fmt.Sprintf("%s of %s loaded, about %v left", Size(f.DoneBytes), Size(f.TotalBytes), max(f.Left.AsDuration().Round(time.Second), time.Second))
	case f.CheckpointsBehind == 0:
		return "level with the last checkpoint"
	case f.CheckpointsBehind == 1:
		return "1 checkpoint behind, for " + Span(f.Behind.AsDuration())
	}
	return fmt.Sprintf("%d checkpoints behind, for %s", f.CheckpointsBehind, Span(f.Behind.AsDuration()))
}

// mirror says which subtasks a mirror is for, and how far it is behind the job's last checkpoint.
func mirror(job *weirpb.JobStatus, m *weirpb.MirrorStatus) string {
	subtasks := "subtask "
	if len(m.Subtasks) > 1 {
		subtasks = "subtasks "
	}
	subtasks += strings.Trim(fmt.Sprint(m.Subtasks), "[]")
	if m.Taskmanager == "" {
		return "none for " + subtasks + ": " + m.Error
	}
	var last uint64
	for _, retained := range job.Retained {
		last = retained.Barrier.GetCheckpoint()
	}
	line := subtasks + " on " + m.Taskmanager
	switch {
	case m.Checkpoint == 0:
		line += ", filling"
	case m.Checkpoint < last:
		line += fmt.Sprintf(", at checkpoint %d of %d", m.Checkpoint, last)
	default:
		line += ", up to date"
	}
	if m.MissingBytes > 0 {
		line += ", " + Size(m.MissingBytes) + " behind"
	}
	if m.Error != "" {
		line += ": " + m.Error
	}
	return line
}
