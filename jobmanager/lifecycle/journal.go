package lifecycle

import (
	"slices"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A Fence names the leader's term and counts its writes. One fence is stored in etcd. Every write replaces
// it with the next, in the same transaction, and every election replaces it with that of a new term. So a
// write takes effect at most once, in order, and never after its leader was deposed, however often or late
// it reaches etcd.
type Fence struct{ Term, Sequence uint64 }

// Next returns the fence that a [Write] which expects f leaves behind.
func (f Fence) Next() Fence { return Fence{f.Term, f.Sequence + 1} }

// The journal sends writes to etcd one at a time.
type journal struct {
	fence Fence
	queue []entry // the first is in flight
}

type entry struct {
	job    *job
	record *weirpb.JobRecord
}

// Written gives the cluster etcd's answer to the outstanding [Write]. It reports whether this JobManager
// still leads. If not, the Cluster must not be used again.
func (c *Cluster) Written(found Fence) bool {
	if found != c.journal.fence.Next() {
		return false
	}
	e := c.journal.queue[0]
	c.journal.fence, c.journal.queue = found, c.journal.queue[1:]
	c.flush()

	j, before := e.job, e.job.record
	c.emit(Recorded{Before: before, After: e.record})
	j.writing = false
	if e.record == nil {
		c.jobs = slices.DeleteFunc(c.jobs, func(other *job) bool { return other == j })
	} else {
		j.setRecord(e.record)
	}
	if LocalName(before) != LocalName(e.record) || resumable(before) != resumable(e.record) {
		c.runs = nil
	}
	if e.record != nil {
		j.advance()
	}
	return true
}

// Ticket returns a number that [Cluster.Durable] accepts once all changes made so far are in etcd.
func (c *Cluster) Ticket() uint64 { return c.journal.fence.Sequence + uint64(len(c.journal.queue)) }

// Durable reports whether the changes that a ticket stands for are in etcd.
func (c *Cluster) Durable(ticket uint64) bool { return c.journal.fence.Sequence >= ticket }

func (c *Cluster) flush() {
	if len(c.journal.queue) > 0 {
		e := c.journal.queue[0]
		c.emit(Write{Expect: c.journal.fence, Name: e.job.name, Record: e.record, OnlyProgress: onlyProgress(e.job.record, e.record)})
	}
}

// put replaces the job's record. The job takes no further step until that is durable.
func (j *job) put(record *weirpb.JobRecord) {
	c := j.cluster
	if record != nil && record.Format != RecordFormat {
		record = proto.CloneOf(record)
		record.Format = RecordFormat
	}
	j.writing = true
	c.journal.queue = append(c.journal.queue, entry{j, record})
	if len(c.journal.queue) == 1 {
		c.flush()
	}
}

// latest returns the job's record as it will be once its write, if any, is through.
func (j *job) latest() *weirpb.JobRecord {
	if j.writing {
		queue := j.cluster.journal.queue
		return queue[slices.IndexFunc(queue, func(e entry) bool { return e.job == j })].record
	}
	return j.record
}

// update writes a changed copy of the record. A record is never changed in place, so it can be shared
// freely.
func (j *job) update(change func(*weirpb.JobRecord)) {
	record := proto.CloneOf(j.record)
	record.Committed = j.committed
	change(record)
	record.LiveAttempt = j.liveAttempt(record)
	j.put(record)
}
