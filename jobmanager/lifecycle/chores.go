package lifecycle

import (
	weirpb "github.com/weirstream/weir/api/proto"
)

// A job has at most one chore of each kind.
type choreKind int

const (
	auditing choreKind = iota
	storing
	marking
	collecting
	exporting
	vetting
	purging
	choreKinds
)

// A subject says what a chore is about, so that asking twice starts it once.
type subject struct {
	checkpoint uint64
	operation  string
}

type chore struct {
	id      uint64
	job     *job
	subject subject
	done    bool
	file    *weirpb.File
	err     error
	// reported is set once the result of a collector's pass has been acted on.
	reported bool
}

// Done gives the result of a [Chore]. An error is final.
func (c *Cluster) Done(id uint64, file *weirpb.File, err error) {
	if ch := c.chores[id]; ch != nil {
		delete(c.chores, id)
		ch.done, ch.file, ch.err = true, file, err
		ch.job.advance()
	}
}

// await returns the job's chore for a task, and starts it unless it has been
// started for the same subject.
func (j *job) await(about subject, task Task) *chore {
	if ch := j.chores[task.kind()]; ch != nil && ch.subject == about {
		return ch
	}
	j.abandon(task.kind())
	c := j.cluster
	ch := &chore{id: c.newID(), job: j, subject: about}
	j.chores[task.kind()], c.chores[ch.id] = ch, ch
	c.emit(Chore{ID: ch.id, Record: j.record, Task: task})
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
