// Package entries reads and writes the keyed part of a snapshot as a sorted
// stream of entries, in bounded memory and with no need for the job's Go types.
package entries

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/keygroup"
)

const (
	parallelFetches = 4
	// A reader looks at its context once in so many entries.
	cancelInterval = 4096
)

// Live is an entry that is neither deleted nor expired, with its key parsed.
type Live struct {
	checkpoint.Entry
	Address checkpoint.EntryKey
	State   *weirpb.State
}

// Query selects entries of one snapshot.
type Query struct {
	Snapshot *weirpb.KeyedSnapshot
	// States are those to read, as the snapshot's own plan describes them.
	States []*weirpb.State
	Groups keygroup.Range
	Copies *checkpoint.Copies
	// Scratch is a folder for temporary files.
	Scratch string
}

// Read yields the entries that were live when the snapshot was taken, in order
// of their encoded keys. Each is valid until the next. An error ends the stream.
func Read(ctx context.Context, q Query) iter.Seq2[*Live, error] {
	return func(yield func(*Live, error) bool) {
		q.Groups = q.Groups.Intersect(GroupsOf(q.Snapshot.GetGroups()))
		if q.Groups == (keygroup.Range{}) || len(q.Snapshot.Files) == 0 || len(q.States) == 0 {
			return
		}
		f := filter{ctx: ctx, Query: q, yield: yield}
		paths, err := Fetch(ctx, q.Copies, q.Snapshot.Files)
		switch {
		case err != nil:
		case q.Snapshot.Format == weirpb.KeyedSnapshot_ENTRIES:
			err = mergeFiles(q.Snapshot.Files, paths, f.visit)
		case q.Snapshot.Format == weirpb.KeyedSnapshot_PEBBLE:
			err = scanDatabase(q, paths, f.visit)
		default:
			err = &checkpoint.DamageError{Name: q.Snapshot.Files[0].Name, Reason: fmt.Sprintf("has the unknown format %d; upgrade Weir", q.Snapshot.Format)}
		}
		if err == nil {
			err = f.err
		}
		if err != nil && !f.stopped {
			yield(nil, err)
		}
	}
}

// Fetch returns the paths of verified local copies of files.
func Fetch(ctx context.Context, copies *checkpoint.Copies, files []*weirpb.File) ([]string, error) {
	paths := make([]string, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i, f := range files {
		group.Go(func() (err error) {
			paths[i], err = copies.Fetch(ctx, f)
			return err
		})
	}
	return paths, group.Wait()
}

// A filter passes on the entries that a query asks for.
type filter struct {
	Query
	ctx     context.Context
	yield   func(*Live, error) bool
	live    Live
	name    []byte // of the last entry's state
	seen    int
	stopped bool
	err     error
}

func (f *filter) visit(e *checkpoint.Entry) bool {
	if f.seen++; f.seen%cancelInterval == 0 {
		if f.err = f.ctx.Err(); f.err != nil {
			return false
		}
	}
	address, ok := checkpoint.ParseEntryKey(e.Key)
	if !ok {
		f.err = &checkpoint.DamageError{Name: f.Snapshot.Files[0].Name, Reason: fmt.Sprintf("it or a later file has the malformed key %q", e.Key)}
		return false
	}
	if f.seen == 1 || !bytes.Equal(address.State, f.name) {
		f.name, f.live.State = bytes.Clone(address.State), nil
		if i := slices.IndexFunc(f.States, func(s *weirpb.State) bool { return s.Name == string(f.name) }); i >= 0 {
			f.live.State = f.States[i]
		}
	}
	if f.live.State == nil || !f.Groups.Contains(address.Group) || Expired(f.Snapshot, f.live.State, address.Group, e.Expires) {
		return true
	}
	f.live.Entry, f.live.Address = *e, address
	f.stopped = !f.yield(&f.live, nil)
	return !f.stopped
}

// InKeyOrder returns states in the order of their entries.
func InKeyOrder(states []*weirpb.State) []*weirpb.State {
	return slices.SortedFunc(slices.Values(states), func(a, b *weirpb.State) int {
		return bytes.Compare(checkpoint.StatePrefix(a.Name), checkpoint.StatePrefix(b.Name))
	})
}
