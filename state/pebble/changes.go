package pebble

import (
	"context"
	"errors"
	"fmt"
	"os"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/datadir"
	"github.com/weirstream/weir/state"
	"github.com/weirstream/weir/state/entries"
)

// A changeLog keeps what the database is given between two checkpoints, for followers. Compactions soon mix
// those changes with older entries, so each image is also written to an entry file. Only the goroutine that is
// writing an image uses the log, and then the checkpoint's upload.
//
// The job does not depend on the log. After an error the log deletes its files, and the followers fail.
type changeLog struct {
	since uint64
	dir   string
	paths []string
	err   error

	// These are for the image that is being written.
	file   *os.File
	writer *entries.Writer
}

// add keeps a change. A nil log keeps nothing.
func (l *changeLog) add(e *entries.Entry) {
	if l == nil || l.err != nil {
		return
	}
	if l.file == nil {
		l.err = l.startFile()
	}
	if l.err == nil {
		l.err = l.writer.Write(e)
	}
}

func (l *changeLog) startFile() error {
	if err := datadir.CheckReserve(l.dir); err != nil {
		return err
	}
	file, err := os.CreateTemp(l.dir, "changes-*")
	if err != nil {
		return err
	}
	l.file, l.writer, l.paths = file, entries.NewWriter(file), append(l.paths, file.Name())
	return nil
}

// endImage must follow the last change of each image.
func (l *changeLog) endImage() {
	if l == nil {
		return
	}
	if l.file != nil {
		l.err = errors.Join(l.err, l.writer.Finish(), l.file.Close())
		l.file, l.writer = nil, nil
	}
	if l.err != nil {
		l.removeFiles()
	}
}

func (l *changeLog) removeFiles() {
	for _, path := range l.paths {
		_ = os.Remove(path) // The backend removes its whole folder in the end.
	}
	l.paths = nil
}

// upload stores the log with a checkpoint. It returns nil if there is no whole log.
func (l *changeLog) upload(ctx context.Context, id uint64, env state.Env) *weirpb.Changes {
	if l == nil {
		return nil
	}
	defer l.removeFiles()
	changes := &weirpb.Changes{Since: l.since, Files: make([]*weirpb.File, len(l.paths))}
	for i := 0; i < len(l.paths) && l.err == nil; i++ {
		changes.Files[i], l.err = env.Copies.Upload(ctx, checkpoint.FileName(id, env.Attempt, fmt.Sprintf("%s.changes-%d", env.Name, i)), l.paths[i])
	}
	if l.err != nil {
		env.Log.Warn("could not keep a checkpoint's changes for followers", zap.Error(l.err))
		return nil
	}
	return changes
}
