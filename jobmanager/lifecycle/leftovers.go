package lifecycle

import (
	"bytes"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

// condemnReplaced decides, at a run's first checkpoint, which earlier runs with the same job name become
// obsolete. All of them do, with one exception: the latest run that has a checkpoint is kept, unless it
// was stopped at a savepoint or this run started from that checkpoint.
func condemnReplaced(r *weirpb.JobRecord) {
	old := r.Replaced
	if old == nil {
		return
	}
	last := newest(old)
	if last == nil {
		r.ObsoleteRuns = append(slices.Clone(old.ObsoleteRuns), old.Run)
		return
	}
	r.ObsoleteRuns = slices.Clone(old.FormerRuns)
	if old.State == weirpb.JobState_STOPPED || proto.Equal(last.Manifest, r.Origin.GetManifest()) {
		r.ObsoleteRuns = append(r.ObsoleteRuns, old.Run)
	}
}

// purgeObsolete deletes the folders of obsolete runs, except those that another job starts from. Call it
// only once the job's last checkpoint is marked, so that storage alone can bring the job back.
func (j *job) purgeObsolete() {
	if len(j.record.ObsoleteRuns) == 0 {
		return
	}
	runs := slices.DeleteFunc(slices.Clone(j.record.ObsoleteRuns), func(run string) bool { return j.cluster.isOrigin(j.name, run) })
	if len(runs) == 0 || !j.await(subject{operation: strings.Join(runs, " ")}, Purge{Runs: runs}).done {
		return
	}
	j.update(func(r *weirpb.JobRecord) {
		purged := func(run string) bool { return slices.Contains(runs, run) }
		r.ObsoleteRuns = slices.DeleteFunc(r.ObsoleteRuns, purged)
		// The latest former run stays listed, so that it is purged once more. One of its workers may have been
		// frozen, and may still write to its folder.
		latest := r.FormerRuns[len(r.FormerRuns)-1]
		r.FormerRuns = slices.DeleteFunc(r.FormerRuns, func(run string) bool { return run != latest && purged(run) })
	})
}

// isOrigin reports whether any job may still start from a folder within that of the named job.
func (c *Cluster) isOrigin(name, folder string) bool {
	return slices.ContainsFunc(c.jobs, func(other *job) bool {
		r := other.latest()
		return resumable(r) && c.startsFrom(r, name, folder)
	})
}

// Binaries returns the stored copies of a binary that jobs use. A request that is made before the next
// event can safely refer to any of them, because its write comes before any write that could drop the
// copy.
func (c *Cluster) Binaries(like *weirpb.File) (copies []*weirpb.File) {
	for _, j := range c.jobs {
		r := j.latest()
		for _, spec := range []*weirpb.JobSpec{r.GetSpec(), r.GetOperation().GetUpgrade().GetNext()} {
			f := spec.GetProgram().GetBinary()
			if f != nil && bytes.Equal(f.Sha256, like.Sha256) && !slices.ContainsFunc(copies, func(seen *weirpb.File) bool { return seen.Name == f.Name }) {
				copies = append(copies, f)
			}
		}
	}
	return copies
}
