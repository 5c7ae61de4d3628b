package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/codec"
	"github.com/weirstream/weir/internal/keygroup"
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/state/entries"
)

// transfers is how many files are read at once.
const transfers = 4

// Verify checks that every file of a snapshot is there and unaltered, and that
// its parts agree with its plan. It tries once. A fault that another try cannot
// cure is a [checkpoint.DamageError].
func Verify(ctx context.Context, s storage.Storage, manifest *weirpb.File) error {
	snap, err := readChecked(ctx, s, manifest)
	if err != nil {
		return err
	}
	return verifyFiles(ctx, s, dataFiles(snap))
}

func verifyFiles(ctx context.Context, s storage.Storage, files []*weirpb.File) error {
	return eachFile(ctx, s, files, func(_ context.Context, _ *weirpb.File, r io.Reader) error {
		_, err := io.Copy(io.Discard, r)
		return err
	})
}

// dataFiles returns the files that the parts point at.
func dataFiles(snap *checkpoint.Snapshot) (files []*weirpb.File) {
	for _, part := range snap.Parts {
		files = append(files, checkpoint.FilesOf(part)...)
	}
	return files
}

// eachFile calls use, from several goroutines, with a reader that verifies the file.
func eachFile(ctx context.Context, s storage.Storage, files []*weirpb.File, use func(context.Context, *weirpb.File, io.Reader) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, f := range files {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			r, err := checkpoint.OpenFile(ctx, s, f)
			if err != nil {
				return err
			}
			defer r.Close()
			return use(ctx, f, r)
		})
	}
	return group.Wait()
}

// readChecked reads a manifest and its parts, and checks that they make sense together.
func readChecked(ctx context.Context, s storage.Storage, manifest *weirpb.File) (*checkpoint.Snapshot, error) {
	snap, err := checkpoint.ReadSnapshot(ctx, s, manifest)
	if err != nil {
		return nil, err
	}
	if err := checkManifest(snap); err != nil {
		return nil, damaged(manifest, err)
	}
	type subtask struct {
		operator string
		index    uint32
	}
	seen := make(map[subtask]bool)
	for i, part := range snap.Parts {
		for _, saved := range part.Operators {
			err := checkSaved(saved, snap.Plan.Operator(saved.Operator), keygroup.RangeOf(int(part.Subtask), int(snap.Manifest.Parallelism)))
			if seen[subtask{saved.Operator, part.Subtask}] {
				err = fmt.Errorf("subtask %d is saved twice", part.Subtask)
			}
			if err != nil {
				return nil, damaged(snap.Manifest.Parts[i], fmt.Errorf("operator %q: %w", saved.Operator, err))
			}
			seen[subtask{saved.Operator, part.Subtask}] = true
		}
	}
	return snap, nil
}

func damaged(f *weirpb.File, reason error) error {
	return &checkpoint.DamageError{Name: f.GetName(), Reason: reason.Error()}
}

func checkManifest(snap *checkpoint.Snapshot) error {
	m := snap.Manifest
	if m.Parallelism < 1 || m.Parallelism > keygroup.Count {
		return fmt.Errorf("has a parallelism of %d", m.Parallelism)
	}
	for _, operator := range snap.Plan.Operators {
		if snap.Plan.Operator(operator.Id) != operator {
			return fmt.Errorf("has two operators with the id %q", operator.Id)
		}
		for _, state := range operator.States {
			if _, known := weirpb.State_Kind_name[int32(state.Kind)]; !known || state.Kind == weirpb.State_KIND_UNSPECIFIED {
				return fmt.Errorf("state %s is of kind %d, which this release does not know: use a newer Weir", plan.StateName(operator.Id, state.Name), state.Kind)
			}
			for _, text := range []string{operator.KeySchema, state.ValueSchema, state.MapKeySchema} {
				if _, err := codec.ParseSchema(text); err != nil && text != "" {
					return fmt.Errorf("state %s: %w", plan.StateName(operator.Id, state.Name), err)
				}
			}
		}
	}
	return nil
}

func checkSaved(saved *weirpb.OperatorSnapshot, operator *plan.Operator, owned keygroup.Range) error {
	if operator == nil {
		return errors.New("it is not in the plan")
	}
	for _, state := range saved.States {
		if declared := operator.State(state.Name); declared == nil || plan.InBackend(declared.Kind) {
			return fmt.Errorf("the plan has no operator state %q", state.Name)
		}
	}
	switch keyed := saved.Keyed; {
	case keyed == nil:
	case len(keyed.Files) > 0 && keyed.Format != weirpb.KeyedSnapshot_ENTRIES && keyed.Format != weirpb.KeyedSnapshot_PEBBLE:
		return fmt.Errorf("its state has format %d, which this release does not know: use a newer Weir", keyed.Format)
	case entries.GroupsOf(keyed.Groups) != owned:
		return fmt.Errorf("it holds the key groups %v in place of %v", entries.GroupsOf(keyed.Groups), owned)
	}
	return nil
}
