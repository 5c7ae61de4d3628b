package stream

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/taskmanager/task"
)

// EarlierOutput is what the checkpoint that an attempt starts from says of a sink's output folder.
type EarlierOutput struct {
	// Folder is where the attempt of that number wrote. It is empty if the checkpoint is not this run's, or does not say.
	Folder  string
	Attempt int
	// Final says that the checkpoint is the last of a job whose input has ended.
	Final bool
	// Upgraded says that another version of the job took the checkpoint.
	Upgraded bool
}

// OutputFolder declares the absolute path or s3:// URL of a folder in which a sink keeps hidden files.
// Their names must start with ".ID-RUN-", from [Subtask.ID] and [Subtask.Run]. Weir removes them when the job is deleted.
func (s *Subtask) OutputFolder(folder string) EarlierOutput {
	s.OnCheckpoint(func(c Checkpoint) error {
		c.share.SetOutputFolder(task.ValidText(folder))
		return nil
	})
	if s.chain.planning || s.op.Restore.Snapshot == nil {
		return EarlierOutput{}
	}
	from := s.op.Restore.Snapshot
	earlier := EarlierOutput{
		Attempt: int(from.Manifest.Attempt), Final: from.Manifest.GetBarrier().GetKind() == weirpb.Barrier_FINAL, Upgraded: s.op.OnTrial,
	}
	if _, subtasks := from.Operator(s.ID()); len(subtasks) > 0 && from.Manifest.Run == s.Run() {
		earlier.Folder = subtasks[0].GetOutputFolder()
	}
	if earlier.Folder == task.ValidText(folder) {
		earlier.Folder = folder
	}
	return earlier
}

// Final reports whether this is the job's last checkpoint, because all its input has ended or it is being drained.
func (c Checkpoint) Final() bool { return c.share.Kind == weirpb.Barrier_FINAL }

// OnThisHost marks an error that the job might not meet on another host, such as a missing folder.
// The job then tries the other hosts, and the error counts only if none will do. It leaves nil alone.
func OnThisHost(err error) error {
	if err == nil {
		return nil
	}
	return task.HostError{Err: err}
}
