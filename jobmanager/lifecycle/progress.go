package lifecycle

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	weirpb "github.com/weirstream/weir/api/proto"
)

// RecordFormat is the format of the records that this release writes. In format 2, a job's progress may be
// stored under a key of its own, which a release that reads only format 1 would miss.
const RecordFormat = 2

// ProgressOf returns the few hundred bytes of a record that an ordinary checkpoint changes.
func ProgressOf(r *weirpb.JobRecord) *weirpb.JobRecord {
	return WithProgress(&weirpb.JobRecord{}, r)
}

// WithProgress returns a shallow copy of r whose checkpoints and commits are those of progress.
func WithProgress(r, progress *weirpb.JobRecord) *weirpb.JobRecord {
	merged := &weirpb.JobRecord{}
	fields := merged.ProtoReflect()
	r.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		fields.Set(field, value)
		return true
	})
	merged.Retained, merged.CheckpointsCompleted, merged.Committed = progress.Retained, progress.CheckpointsCompleted, progress.Committed
	return merged
}

// onlyProgress reports whether two records differ in nothing but their progress.
func onlyProgress(before, after *weirpb.JobRecord) bool {
	return before != nil && after != nil && proto.Equal(WithProgress(before, after), after)
}
