package checkpoint

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/keygroup"
)

// A restore needs a little of every part, such as source positions and watermarks, and the whole of only a
// few. If each worker read every part, the reads of a job would grow with the square of its parallelism. So
// a manifest holds that little, as an outline of each part.

// maxOutlineBytes keeps manifests small. A part with more operator state than that is read by every worker.
const maxOutlineBytes = 4 << 10

// OutlineOf returns the outline of a part that was stored as f, or nil if it would be too large.
func OutlineOf(part *weirpb.Part, f *weirpb.File) *weirpb.Outline {
	outline := &weirpb.Part{Subtask: part.Subtask}
	for _, saved := range part.Operators {
		short := without(saved, "commits", "in_flight")
		if saved.Keyed != nil {
			short.Keyed = without(saved.Keyed, "files")
		}
		// The outline still shows that there are records in flight: see [Share.SameVersion].
		for _, records := range saved.InFlight {
			short.InFlight = append(short.InFlight, without(records, "records", "times"))
		}
		outline.Operators = append(outline.Operators, short)
	}
	if proto.Size(outline) > maxOutlineBytes {
		return nil
	}
	return &weirpb.Outline{PartSha256: f.Sha256, Part: outline}
}

// without returns a shallow copy of a message that lacks some fields.
func without[M proto.Message](m M, fields ...protoreflect.Name) M {
	short := m.ProtoReflect().New()
	for field, value := range m.ProtoReflect().Range {
		if !slices.Contains(fields, field.Name()) {
			short.Set(field, value)
		}
	}
	return short.Interface().(M)
}

// A Share is the subtasks that one worker restores, of a job that now has some parallelism.
type Share struct {
	Subtasks    []int
	Parallelism int
	// SameVersion says that the worker runs the version of the job that took the snapshot. Any other version may have
	// another key function, and so may get the records in flight of any part.
	SameVersion bool
}

// ReadShare is [ReadSnapshot] for one worker. A part whose keys, commits and records in flight all go to
// other workers may be only its outline.
func ReadShare(ctx context.Context, s storage.Storage, manifest *weirpb.File, share Share) (*Snapshot, error) {
	return readSnapshot(ctx, s, manifest, share.outlinesIn)
}

// outlinesIn returns the outlines that can stand in for their parts, by checksum.
func (share Share) outlinesIn(m *weirpb.Manifest) map[string]*weirpb.Part {
	outlines := make(map[string]*weirpb.Part, len(m.Outlines))
	for _, o := range m.Outlines {
		if o.Part != nil && o.Part.Subtask < m.Parallelism && !share.takesFrom(o.Part, int(m.Parallelism)) {
			outlines[string(o.PartSha256)] = o.Part
		}
	}
	return outlines
}

// takesFrom reports whether the share may get any keys, commits or records in flight of an outlined part.
func (share Share) takesFrom(outline *weirpb.Part, oldParallelism int) bool {
	hasInFlight := func(saved *weirpb.OperatorSnapshot) bool { return len(saved.InFlight) > 0 }
	if !share.SameVersion && slices.ContainsFunc(outline.Operators, hasInFlight) {
		return true
	}
	old := int(outline.Subtask)
	groups := keygroup.RangeOf(old, oldParallelism)
	return slices.ContainsFunc(share.Subtasks, func(subtask int) bool {
		return old%share.Parallelism == subtask || groups.Overlaps(keygroup.RangeOf(subtask, share.Parallelism))
	})
}
