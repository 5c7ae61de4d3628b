package stream

import "github.com/weirstream/weir/taskmanager/task"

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
	stored := task.ValidText(folder)
	s.OnCheckpoint(func(c Checkpoint) error {
		c.share.SetOutputFolder(stored)
		return nil
	})
	origin := s.op.Origin
	if origin.Attempt == 0 {
		return EarlierOutput{}
	}
	earlier := EarlierOutput{Folder: origin.OutputFolder, Attempt: int(origin.Attempt), Final: origin.Final, Upgraded: s.op.Place.OnTrial}
	if earlier.Folder == stored {
		earlier.Folder = folder
	}
	return earlier
}
