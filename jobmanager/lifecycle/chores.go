package lifecycle

import (
	weirpb "github.com/weirstream/weir/api/proto"
)

// A choreKind says which type of [Work] a chore does. A job has at most one chore of each kind.
type choreKind int

const (
	auditing choreKind = iota
	storing
	marking
	collecting
	exporting
	vetting
	editing
	purging
	scheduling
	discarding
	choreKinds
)

// A subject says which checkpoint or operation a chore is for. Asking twice for the same kind and subject
// starts only one chore.
type subject struct {
	checkpoint uint64
	operation  string
	// spared counts the checkpoints that a pass of the collector keeps for a rollback or a scheduled savepoint.
	spared int
}

// A chore is the cluster's side of a [Chore]: work on storage that the driver is doing, or has done.
type chore struct {
	id      uint64
	job     *job
	subject subject
	done    bool
	file    *weirpb.File
	err     error
	edited  edited
	// reported is set once the result of a collector's pass has been acted on.
	reported bool
}

// Done gives the cluster the result of a [Chore]. An error is final: the driver has already retried
// whatever could be retried.
func (c *Cluster) Done(id uint64, file *weirpb.File, err error) {
	if ch := c.chores[id]; ch != nil {
		delete(c.chores, id)
		ch.done, ch.file, ch.err = true, file, err
		ch.job.advance()
	}
}

// await returns the job's chore for some work, which may not be done yet. It starts the chore unless one
// of that kind was already started for the same subject. A chore of that kind for another subject is
// abandoned.
func (j *job) await(about subject, work Work) *chore {
	if ch := j.chores[work.kind()]; ch != nil && ch.subject == about {
		return ch
	}
	j.abandon(work.kind())
	c := j.cluster
	ch := &chore{id: c.newID(), job: j, subject: about}
	j.chores[work.kind()], c.chores[ch.id] = ch, ch
	c.emit(Chore{ID: ch.id, Record: j.record, Work: work})
	return ch
}

func (j *job) abandon(kinds ...choreKind) {
	for _, kind := range kinds {
		if ch := j.chores[kind]; ch != nil && !ch.done {
			delete(j.cluster.chores, ch.id)
			j.cluster.emit(Abandon{ch.id})
		}
		j.chores[kind] = nil
	}
}

func (j *job) abandonAllBut(spared choreKind) {
	for kind := range choreKinds {
		if kind != spared {
			j.abandon(kind)
		}
	}
}
