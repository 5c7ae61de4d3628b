// Package scan reads the live entries of a subtask's keyed state from a snapshot of either backend.
// It streams them in order of key, in bounded memory, and needs none of the job's Go types.
package scan

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/copies"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/state/entries"
)

// Read checks its context once in every cancelInterval entries.
const cancelInterval = 4096

// Live is an entry that is neither deleted nor expired, with its key parsed.
type Live struct {
	entries.Entry
	Address entries.Address
	State   *weirpb.State
}

// Query selects entries of one snapshot.
type Query struct {
	Snapshot *weirpb.KeyedSnapshot
	// States are those to read, as the snapshot's own plan describes them.
	States []*weirpb.State
	Groups keygroup.Range
	Copies *copies.Cache
	// Scratch is a folder for temporary files.
	Scratch string
	// Puts, unless nil, is increased by how many puts the snapshot's entry files hold, live or not.
	Puts *int
}

// Read yields the entries that were live when the snapshot was taken, in order
// of their encoded keys. Each is valid until the next. An error ends the stream.
func Read(ctx context.Context, q Query) iter.Seq2[*Live, error] {
	return func(yield func(*Live, error) bool) {
		q.Groups = q.Groups.Intersect(entries.GroupsOf(q.Snapshot.GetGroups()))
		if q.Groups == (keygroup.Range{}) || len(q.Snapshot.Files) == 0 || len(q.States) == 0 {
			return
		}
		f := filter{ctx: ctx, Query: q, yield: yield}
		paths, err := q.Copies.FetchAll(ctx, q.Snapshot.Files)
		switch {
		case err != nil:
		case q.Snapshot.Format == weirpb.KeyedSnapshot_ENTRIES:
			var puts int
			puts, err = entries.Merge(q.Snapshot.Files, paths, f.visit)
			if q.Puts != nil {
				*q.Puts += puts
			}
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

func (f *filter) visit(e *entries.Entry) bool {
	f.seen++
	if f.seen%cancelInterval == 0 {
		f.err = f.ctx.Err()
		if f.err != nil {
			return false
		}
	}
	address, ok := entries.ParseAddress(e.Key)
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
	if f.live.State == nil || !f.Groups.Contains(address.Group) || entries.Expired(f.Snapshot, f.live.State, address.Group, e.Expires) {
		return true
	}
	f.live.Entry, f.live.Address = *e, address
	f.stopped = !f.yield(&f.live, nil)
	return !f.stopped
}
