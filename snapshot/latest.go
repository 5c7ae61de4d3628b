package snapshot

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
)

// maxCatchUps limits how often OpenLatest moves on to a newer checkpoint.
const maxCatchUps = 10

// Locator returns the snapshot that a name stands for at this moment.
type Locator func(ctx context.Context) (s storage.Storage, manifest *weirpb.File, err error)

// OpenLatest is [Open] for a snapshot that its job may delete at any time. It
// calls use, which reads or fetches all that the caller needs. If a file has
// gone and there is a newer checkpoint, it starts again with that one and keeps
// the files that the two share.
func OpenLatest(ctx context.Context, locate Locator, scratch string, use func(*Reader) error) (*Reader, error) {
	r, err := newReader(scratch)
	if err != nil {
		return nil, err
	}
	var failure error
	for range maxCatchUps {
		s, manifest, err := locate(ctx)
		if err == nil && failure != nil && proto.Equal(manifest, r.manifest) {
			err = failure
		}
		if err != nil {
			return nil, errors.Join(err, r.Close())
		}
		r.keepCopies = failure != nil
		failure = r.open(ctx, s, manifest)
		if failure == nil {
			failure = use(r)
		}
		if failure == nil {
			return r, nil
		}
		if _, missing := errors.AsType[*checkpoint.MissingError](failure); !missing {
			return nil, errors.Join(failure, r.Close())
		}
	}
	return nil, errors.Join(fmt.Errorf("the job deletes its checkpoints faster than they can be read, so read a savepoint: %w", failure), r.Close())
}

// Fetch copies and verifies the files of the states that a selector names, so
// that their entries can be read without storage. It ignores an unknown name.
func (r *Reader) Fetch(ctx context.Context, selector string) error {
	views, _ := r.views(selector)
	fetched := make(map[*weirpb.OperatorSnapshot]bool)
	for _, v := range views {
		for _, saved := range v.subtasks {
			if !plan.InBackend(v.Kind) || fetched[saved] {
				continue
			}
			if _, err := r.copies.FetchAll(ctx, saved.GetKeyed().GetFiles()); err != nil {
				return err
			}
			fetched[saved] = true
		}
	}
	return nil
}
