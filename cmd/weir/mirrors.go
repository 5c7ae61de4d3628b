package main

import (
	"fmt"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
)

// describeMirror says which subtasks a mirror is for, and how far it is behind the job's last checkpoint.
func describeMirror(job *weirpb.JobStatus, m *weirpb.MirrorStatus) string {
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
		line += ", " + size(m.MissingBytes) + " behind"
	}
	if m.Error != "" {
		line += ": " + m.Error
	}
	return line
}
