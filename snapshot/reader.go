package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/internal/retry"
	"github.com/weirstream/weir/internal/trouble"
	"github.com/weirstream/weir/state/scan"
)

// Reader reads the state in a snapshot, using the schemas that the snapshot stores. It streams keyed state from
// verified copies of its files in a scratch folder. It keeps operator state in memory, as the job did. Only one
// goroutine may use a Reader.
type Reader struct {
	snap     *checkpoint.Snapshot
	storage  storage.Storage
	manifest *weirpb.File
	scratch  string
	copies   *copies.Cache
	// keepCopies keeps the local copies of files that have been read, in case they are needed again.
	keepCopies bool
}

// Open reads a snapshot's manifest and parts. The reader keeps its temporary
// files in a new folder within scratch, or within the system's if that is empty.
func Open(ctx context.Context, s storage.Storage, manifest *weirpb.File, scratch string) (*Reader, error) {
	r, err := newReader(scratch)
	if err != nil {
		return nil, err
	}
	if err := r.open(ctx, s, manifest); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func newReader(scratch string) (_ *Reader, err error) {
	if scratch != "" {
		err = os.MkdirAll(scratch, 0o700)
	}
	if err == nil {
		scratch, err = os.MkdirTemp(scratch, "weir-snapshot-*")
	}
	if err != nil {
		return nil, fmt.Errorf("make a scratch folder: %w", err)
	}
	return &Reader{scratch: scratch}, nil
}

// open points the reader at a snapshot, and removes the local copies of files that are not in that snapshot.
func (r *Reader) open(ctx context.Context, s storage.Storage, manifest *weirpb.File) (err error) {
	r.manifest = manifest
	r.readFrom(s)
	r.snap, err = readChecked(ctx, s, manifest)
	if err != nil {
		return err
	}
	return r.copies.Prune(append(dataFiles(r.snap), manifest))
}

func (r *Reader) readFrom(s storage.Storage) {
	troubles := new(retry.Troubles)
	r.storage, r.copies = s, copies.New(oneTry{s, troubles}, r.copiesDir(), troubles)
}

// Close removes the reader's temporary files.
func (r *Reader) Close() error { return os.RemoveAll(r.scratch) }

func (r *Reader) copiesDir() string { return filepath.Join(r.scratch, "copies") }

// oneTry is a storage that refuses to retry a download that has failed. A job waits for its storage for ever,
// but a person who reads a snapshot wants to hear at once what is wrong.
type oneTry struct {
	storage.Storage
	troubles *retry.Troubles
}

func (s oneTry) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if failed := s.troubles.List(); len(failed) > 0 {
		return nil, retry.Permanent(errors.New(trouble.Sentence(failed[0])))
	}
	return s.Storage.Get(ctx, name)
}

var allGroups = keygroup.Range{End: keygroup.Count}

// live yields what one subtask holds of some of an operator's states.
func (r *Reader) live(ctx context.Context, keyed *weirpb.KeyedSnapshot, states []*weirpb.State, groups keygroup.Range) iter.Seq2[*scan.Live, error] {
	return scan.Read(ctx, scan.Query{Snapshot: keyed, States: states, Groups: groups, Copies: r.copies, Scratch: r.scratch})
}

// drain visits all the keyed state of one subtask, and then frees the disk that it took.
func (r *Reader) drain(ctx context.Context, saved *weirpb.OperatorSnapshot, visit func(*scan.Live) error) error {
	states := slices.Clone(r.snap.Plan.Operator(saved.Operator).States)
	states = slices.DeleteFunc(states, func(s *weirpb.State) bool { return !plan.InBackend(s.Kind) })
	for live, err := range r.live(ctx, saved.Keyed, states, allGroups) {
		if err == nil {
			err = visit(live)
		}
		if err != nil {
			return err
		}
	}
	if r.keepCopies {
		return nil
	}
	return os.RemoveAll(r.copiesDir())
}
