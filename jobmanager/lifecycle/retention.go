package lifecycle

import (
	"cmp"
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
)

const (
	// MaxKept is the most checkpoints, and the most scheduled savepoints, that a job may keep.
	MaxKept = 100

	defaultCheckpoints = 3
	defaultSavepoints  = 5
)

// RetentionOf returns which snapshots a version of a job keeps, with the defaults filled in.
func RetentionOf(spec *weirpb.JobSpec) *weirpb.Retention {
	asked := spec.GetRetention()
	filled := &weirpb.Retention{Checkpoints: cmp.Or(asked.GetCheckpoints(), defaultCheckpoints), Savepoints: cmp.Or(asked.GetSavepoints(), defaultSavepoints)}
	if savepointEvery(spec) > 0 {
		filled.SavepointEvery = asked.SavepointEvery
	}
	return filled
}

// spared returns the checkpoints that a record keeps only for a rollback or a scheduled savepoint.
func spared(r *weirpb.JobRecord) (manifests []*weirpb.File) {
	spare := func(c *weirpb.Completed) {
		same := func(other *weirpb.Completed) bool { return idOf(other) == idOf(c) }
		if c != nil && !slices.ContainsFunc(r.Retained, same) {
			manifests = append(manifests, c.Manifest)
		}
	}
	for _, former := range r.FormerVersions {
		spare(former.Point.Checkpoint)
	}
	spare(backTo(r))
	spare(r.Schedule.GetPinned())
	return manifests
}
