package checkpoint

import (
	"context"
	"fmt"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/plan"
)

// maxListedPart limits a part that [ReadKeyedFiles] reads, since its callers have no memory set aside for a job.
const maxListedPart = 64 << 20

// ReadKeyedFiles returns the files of keyed state that some subtasks have in a checkpoint, in one try.
// It reads the parts of their keyed tasks alone, one at a time.
func ReadKeyedFiles(ctx context.Context, s storage.Storage, manifest *weirpb.File, subtasks []uint32) ([]*weirpb.File, error) {
	m, err := ReadManifest(ctx, s, manifest)
	if err != nil {
		return nil, err
	}
	tasks, parallelism := plan.Compile(m.Plan).Tasks, int(m.Parallelism)
	if len(m.Parts) != len(tasks)*parallelism {
		return nil, &DamageError{manifest.Name, fmt.Sprintf("has %d parts for %d subtasks of %d tasks", len(m.Parts), parallelism, len(tasks))}
	}
	var files []*weirpb.File
	// A checkpoint lists its parts in order of task, and then of subtask.
	for i, f := range m.Parts {
		if !tasks[i/parallelism].Head().Keyed() || !slices.Contains(subtasks, uint32(i%parallelism)) {
			continue
		}
		if f.Size > maxListedPart {
			return nil, fmt.Errorf("%s has over %d MiB of operator state and records in flight, which is too much to read here", f.Name, maxListedPart>>20)
		}
		part := &weirpb.Part{}
		if err := readMessage(ctx, s, f, partMagic, part); err != nil {
			return nil, err
		}
		for _, operator := range part.Operators {
			files = append(files, operator.GetKeyed().GetFiles()...)
		}
	}
	return files, nil
}
