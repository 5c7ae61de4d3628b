package task

import (
	"context"
	"errors"
	"os"
	"slices"

	"go.uber.org/zap"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/state"
)

// followerState is a follower's table, its backend, and the files that it has saved. Once the real task has
// taken it over, it serves as that task's backend.
//
// A save is a checkpoint of the follower alone, which nothing refers to. The collector leaves a follower's files
// alone, so each save deletes those of the one before that it does not need. Its local copies have a folder of their
// own, since a running worker on the same host removes all copies that its checkpoint does not need.
type followerState struct {
	state.Backend
	table   *state.Table
	storage storage.Storage
	log     *zap.Logger

	copies    *copies.Cache
	copiesDir string
	// runCopiesDir is where the copies go before the first real checkpoint. It is empty again once they are there.
	runCopiesDir string

	// A save may outlast the follower, so it has a context of its own.
	ctx    context.Context
	cancel context.CancelFunc
	// saveEnded is closed unless a save is under way. Until then, only that save may use files and err.
	saveEnded chan struct{}
	// files are in storage: those of the last save, and any older ones that could not be deleted.
	files []*weirpb.File
	err   error
}

func newFollowerState(t *Task, name string) *followerState {
	o := t.head()
	env := t.stateEnv(o)
	s := &followerState{table: o.Parts.State, storage: t.env.Storage, log: env.Log, copiesDir: env.Dir + "-copies", saveEnded: make(chan struct{})}
	close(s.saveEnded)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.copies = copies.New(s.storage, s.copiesDir, t.env.Troubles)
	env.Name, env.Copies = name, s.copies
	s.Backend = t.env.NewBackend(s.table, env)
	return s
}

// saving returns a channel that is closed when the save under way ends. If there is no such save, it returns nil
// and the error of the last.
func (s *followerState) saving() (ended <-chan struct{}, err error) {
	select {
	case <-s.saveEnded:
		return nil, s.err
	default:
		return s.saveEnded, nil
	}
}

// save freezes the table, and stores it in the background under a checkpoint's id. It then calls done, on
// another goroutine. No other save may be under way.
func (s *followerState) save(id uint64, done func(error)) error {
	frozen, err := s.Backend.Freeze(&weirpb.Barrier{Checkpoint: id, Kind: weirpb.Barrier_PERIODIC})
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	s.saveEnded = ended
	go func() {
		// Encoding may call the user's marshalers.
		s.err = Protect(func() error { return s.upload(frozen) })
		done(s.err)
		close(ended)
	}()
	return nil
}

func (s *followerState) upload(frozen state.Frozen) error {
	snapshot, _, err := frozen.Upload(s.ctx)
	if err != nil {
		return err
	}
	needed := make(map[string]bool, len(snapshot.Files))
	for _, f := range snapshot.Files {
		needed[f.Name] = true
	}
	var deleteErr error
	s.files = append(slices.DeleteFunc(s.files, func(f *weirpb.File) bool {
		if !needed[f.Name] && deleteErr == nil {
			deleteErr = checkpoint.Delete(s.ctx, s.storage, f.Name)
			return deleteErr == nil
		}
		return needed[f.Name]
	}), snapshot.Files...)
	if deleteErr != nil && s.ctx.Err() == nil {
		s.log.Warn("could not delete a follower's old files", zap.Error(deleteErr))
	}
	return s.copies.Prune(snapshot.Files)
}

// moveTo gives the state to a real task's table, and reports whether it could. If not, it frees the state.
func (s *followerState) moveTo(table *state.Table, env state.Env, runCopiesDir string) bool {
	if !table.TakeOver(s.table) {
		_ = s.Close() // Its folder goes with the worker's at the latest.
		return false
	}
	s.table, s.runCopiesDir = table, runCopiesDir
	s.MoveTo(table, env)
	return true
}

// Freeze captures the table for a real checkpoint.
func (s *followerState) Freeze(barrier *weirpb.Barrier) (state.Frozen, error) {
	frozen, err := s.Backend.Freeze(barrier)
	if err != nil || s.runCopiesDir == "" {
		return frozen, err
	}
	first := &firstCheckpoint{frozen, s, s.runCopiesDir}
	s.runCopiesDir = ""
	return first, nil
}

// firstCheckpoint builds on the follower's last save.
type firstCheckpoint struct {
	state.Frozen
	follower     *followerState
	runCopiesDir string
}

// Upload waits for that save. If the save has failed, the backend uploads its files now.
func (f *firstCheckpoint) Upload(ctx context.Context) (*weirpb.KeyedSnapshot, int64, error) {
	s := f.follower
	select {
	case <-s.saveEnded:
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
	if err := errors.Join(copies.Link(s.copiesDir, f.runCopiesDir), os.RemoveAll(s.copiesDir)); err != nil {
		s.log.Warn("could not keep the local copies of a follower's files", zap.Error(err))
	}
	return f.Frozen.Upload(ctx)
}

// Close ends any save, and frees the state.
func (s *followerState) Close() error {
	s.cancel()
	<-s.saveEnded
	return errors.Join(s.Backend.Close(), os.RemoveAll(s.copiesDir))
}
