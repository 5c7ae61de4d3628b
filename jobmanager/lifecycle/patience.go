package lifecycle

import (
	"cmp"
	"slices"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// DefaultPatience is how long an operation waits for a job that makes no headway, unless its request says otherwise.
const DefaultPatience = 30 * time.Second

// LastCheckpoint is [Cluster.RestorePoint] with all that this leader knows of the commits, which may be more than is recorded.
func (c *Cluster) LastCheckpoint(name string) *weirpb.Deploy_Restore {
	j, err := c.find(name)
	if err != nil {
		return nil
	}
	return j.lastCheckpoint()
}

func (j *job) lastCheckpoint() *weirpb.Deploy_Restore {
	from := j.cluster.RestorePoint(j.record)
	if last := newest(j.record); last != nil {
		from.Committed = j.committed >= idOf(last)
	}
	return from
}

// CanStop reports whether a job is likely to stop at a new checkpoint within the
// patience, where zero means the default. An upgrade of any other job switches from its last checkpoint.
func (c *Cluster) CanStop(name string, patience time.Duration) bool {
	s, err := c.Status(name)
	if err != nil || !Active(c.Record(name)) {
		return false
	}
	overdue := c.now().Add(-cmp.Or(patience, DefaultPatience))
	retrying := func(w *weirpb.WorkerStatus) bool { return len(w.Stats.GetTroubles()) > 0 }
	switch {
	case s.FailuresSinceCheckpoint >= maxStrikes, slices.ContainsFunc(s.Workers, retrying):
		return false
	case s.InFlight != nil && s.InFlight.Triggered.AsTime().Before(overdue):
		return false
	}
	return s.UncommittedSince == nil || !s.UncommittedSince.AsTime().Before(overdue)
}
