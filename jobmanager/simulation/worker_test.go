package simulation

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
	"github.com/weirstream/weir/internal/survivor"
)

// The simulated job copies the records of a few partitions to a staged sink.
// Subtask s of n reads each partition p for which p % n == s.
const (
	partitions = 6
	recordTime = 100 * time.Millisecond
)

var plan = &weirpb.Plan{Operators: []*weirpb.Operator{{Id: "copy"}}}

type positions [partitions]int

// A part is what one subtask saves.
type part struct {
	version   int
	positions positions
	// files are its incremental state: a new one and up to two of earlier checkpoints.
	files   []string
	commits []commit
	// edits names the edits that have been applied to it, in order.
	edits []string
	// changes names a file for followers, with what has changed since the checkpoint since.
	changes string
	since   uint64
}

// A commit moves one partition's output from one position to another.
type commit struct {
	checkpoint          uint64
	partition, from, to int
	staged              string
}

func positionsOf(parts []*part) (all positions) {
	for _, part := range parts {
		for p, position := range part.positions {
			all[p] += position
		}
	}
	return all
}

// A version is a job's code. A program's arguments stand for it.
type version struct {
	number int
	// A buggy version fails within seconds of each start. An incompatible one cannot take over the state.
	buggy, incompatible bool
}

func versionOf(p *weirpb.Program) version {
	number, _ := strconv.Atoi(p.Args[0])
	return version{number, slices.Contains(p.Args, "buggy"), slices.Contains(p.Args, "incompatible")}
}

// A worker does what worker.proto asks of one.
type worker struct {
	process
	w        *world
	host     *taskmanager
	id       uint64
	address  string
	version  version
	blocked  blockage
	commands pipe
	notes    survivor.Notes
	meter    meter
	// follower is set from the command to follow until the restore. followed is the last checkpoint, if that was followed.
	follower *follower
	followed uint64

	deploy                     *weirpb.Deploy
	job                        *job
	parts                      []*part // by subtask; nil for those of other workers
	read                       int     // records of each partition since the last barrier
	readAt                     time.Duration
	reading, paused, halted    bool
	failed, drained, suspended bool
	committing, recovered      bool
	complete                   uint64
	lost                       []string
}

func startWorker(t *taskmanager, id uint64, start *weirpb.Start) {
	w := &worker{w: t.w, host: t, id: id, address: fmt.Sprint(t.id, ":", id), version: versionOf(&weirpb.Program{Args: start.Args})}
	w.blocked = blockageOf(start.Args)
	t.workers = append(t.workers, w)
	w.relay(&weirpb.Report{Report: &weirpb.Report_Started{Started: &weirpb.Started{}}})
	w.w.step("plans", &w.process, func() {
		w.send(&weirpb.Event{Event: &weirpb.Event_Ready{Ready: &weirpb.Ready{Protocol: weirpb.Protocol, Plan: plan, Address: w.address, Follows: !slices.Contains(start.Args, "old"), CanSuspend: !w.w.chance(4)}}})
	})
}

func (w *worker) send(event *weirpb.Event) {
	if !w.failed {
		w.relay(&weirpb.Report{Report: &weirpb.Report_Event{Event: event}})
	}
}

func (w *worker) fail(kind weirpb.Failure_Kind, message string) {
	w.failWith(&weirpb.Failure{Kind: kind, Message: message})
}

func (w *worker) failWith(failure *weirpb.Failure) {
	w.send(&weirpb.Event{Event: &weirpb.Event_Failure{Failure: failure}})
	w.failed = true
}

// stop ends the worker, though in an unruly world it may linger, and go on uploading and committing.
func (w *worker) stop() {
	if w.w.chance(4) {
		w.w.tally["zombie worker"]++
		w.w.after(w.w.upTo(10*time.Second), nil, func() { w.dead = true })
	} else {
		w.dead = true
	}
}

// crash tells the peers before the TaskManager, so that the echo may come first.
func (w *worker) crash() {
	w.dead = true
	for _, peer := range w.w.workers() {
		if peer != w && peer.job == w.job && w.deploy != nil && peer.deploy.GetAttempt() == w.deploy.Attempt {
			w.w.after(0, &peer.process, func() {
				peer.failWith(&weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "a link broke", Peer: w.address})
			})
		}
	}
	w.w.after(w.w.delay(), &w.host.process, func() { w.host.exited(w, "signal: killed") })
}

func (w *worker) obey(command *weirpb.Command) {
	if w.failed {
		return
	}
	w.catchUp()
	switch c := command.Command.(type) {
	case *weirpb.Command_Deploy:
		w.deploy, w.job = c.Deploy, w.w.jobs[c.Deploy.Run]
		w.job.deployed(c.Deploy, w.address)
		w.noteMirrorUse()
		w.w.every(time.Second, &w.process, w.beat)
		w.follower.handOver(func() { w.w.step("restores", &w.process, w.restore) })
	case *weirpb.Command_Follow:
		w.startFollowing(c.Follow)
	case *weirpb.Command_FollowNext:
		w.follower.add(c.FollowNext)
	case *weirpb.Command_Trigger:
		w.snapshot(c.Trigger)
	case *weirpb.Command_Complete:
		w.complete, w.reading = c.Complete, true
		w.commit()
	case *weirpb.Command_Lost:
		w.lost = c.Lost.Names
	case *weirpb.Command_Pause:
		w.paused = c.Pause
	case *weirpb.Command_Suspend:
		w.suspended = c.Suspend
		w.w.tally["worker suspended"]++
	}
}

func (w *worker) restore() {
	if w.meetsCut(true) || w.blocked == inOpen {
		return
	}
	var restored []*part
	if from := w.deploy.Restore; from != nil {
		var err error
		run := path.Base(from.Location.Folder)
		restored, _, err = w.w.readCheckpoint(run, from.Manifest)
		if err != nil {
			w.fail(weirpb.Failure_FATAL, err.Error()) // Only an attempt that has been overtaken can get here.
			return
		}
		if run == w.deploy.Run {
			barrier := w.w.storage[run][from.Manifest.Name].manifest.Barrier
			w.complete, w.reading, w.halted = barrier.Checkpoint, true, barrier.Kind == weirpb.Barrier_FINAL
		}
	}
	w.parts = make([]*part, len(w.deploy.Workers))
	for subtask, address := range w.deploy.Workers {
		if address == w.address {
			w.parts[subtask] = w.share(restored, subtask)
		}
	}
	w.takeOver(restored)
	w.readAt = w.w.elapsed
	w.send(&weirpb.Event{Event: &weirpb.Event_Running{}})
	w.commit()
	if w.version.buggy {
		w.w.after(100*w.w.delay(), &w.process, func() { w.fail(weirpb.Failure_JOB, "panic in version "+strconv.Itoa(w.version.number)) })
	}
}

func (w *worker) share(restored []*part, subtask int) *part {
	mine, all := &part{version: w.version.number}, positionsOf(restored)
	for p := subtask; p < partitions; p += len(w.parts) {
		mine.positions[p] = all[p]
	}
	for _, old := range restored {
		mine.edits = old.edits
		if old.version > w.version.number {
			violated("version %d is given the state of version %d", w.version.number, old.version)
		}
		for _, c := range old.commits {
			if c.partition%len(w.parts) == subtask && !w.deploy.Restore.Committed {
				mine.commits = append(mine.commits, c)
			}
		}
	}
	if len(restored) == len(w.parts) && path.Base(w.deploy.Restore.Location.Folder) == w.deploy.Run {
		mine.files = restored[subtask].files
	}
	return mine
}

// catchUp reads what there has been time for.
func (w *worker) catchUp() {
	n := (w.w.elapsed - w.readAt) / recordTime
	w.readAt += n * recordTime
	if w.reading && !w.paused && !w.suspended && !w.halted {
		w.read += int(n)
	}
}

func (w *worker) beat() {
	w.catchUp()
	w.send(&weirpb.Event{Event: &weirpb.Event_Stats{Stats: w.withLoad(w.stats())}})
	drained := w.parts != nil
	for p := 0; drained && p < partitions; p++ {
		part := w.parts[p%len(w.parts)]
		drained = part == nil || part.positions[p]+w.read >= w.job.length
	}
	if drained && !w.drained {
		w.drained = true
		w.send(&weirpb.Event{Event: &weirpb.Event_Drained{}})
	}
}

func (w *worker) snapshot(barrier *weirpb.Barrier) {
	id, attempt := barrier.Checkpoint, w.deploy.Attempt
	w.job.triggered(id, attempt)
	if w.halted || !w.recovered {
		violated("barrier %d comes to a worker that has halted, or not yet recovered", id)
	}
	if w.meetsBadDisk() || w.meetsCut(false) || w.holdsUp(barrier) {
		return
	}
	w.halted = barrier.Kind == weirpb.Barrier_STOP || barrier.Kind == weirpb.Barrier_FINAL
	for subtask, live := range w.parts {
		if live == nil {
			continue
		}
		name := checkpoint.FileName(id, attempt, strconv.Itoa(subtask))
		state, staged := name+"-state", name+"-staged"
		live.files = append([]string{state}, live.files[:min(len(live.files), int(id%3))]...)
		var changes positions
		for p := subtask; p < partitions; p += len(w.parts) {
			to := min(live.positions[p]+w.read, w.job.length)
			changes[p] = to - live.positions[p]
			live.commits = append(live.commits, commit{id, p, live.positions[p], to, staged})
			live.positions[p] = to
		}
		frozen := *live
		frozen.commits = slices.Clone(live.commits)
		if w.followed != 0 {
			frozen.changes, frozen.since = name+"-changes", w.followed
		}
		w.w.step("uploads", &w.process, func() {
			w.storeAgain(&frozen)
			if frozen.changes != "" {
				w.w.put(w.deploy.Run, frozen.changes, &object{changes: changes})
			}
			w.w.put(w.deploy.Run, state, &object{})
			w.w.put(w.deploy.Run, staged, &object{})
			w.w.put(w.deploy.Run, name, &object{part: &frozen})
			w.send(&weirpb.Event{Event: &weirpb.Event_Ack{Ack: &weirpb.Ack{Checkpoint: id, Subtask: uint32(subtask), StateBytes: max(w.w.subtaskBytes, w.job.stateBytes), Part: &weirpb.File{Name: name}}}})
		})
	}
	w.read, w.followed = 0, 0
	if barrier.Followed {
		w.followed = id
	}
}

// commit finishes the commits of the oldest complete checkpoint that has any, and goes on to the next.
func (w *worker) commit() {
	if w.committing || w.blocked == inCommit {
		return
	}
	w.committing = true
	w.w.step("commits", &w.process, func() {
		w.committing = false
		due := w.complete + 1
		for _, part := range w.parts {
			for _, c := range part.pending() {
				due = min(due, c.checkpoint)
			}
		}
		if due > w.complete {
			w.announceCommits()
			return
		}
		for _, part := range w.parts {
			part.finish(due, w.job)
		}
		w.commit()
	})
}

func (p *part) pending() []commit {
	if p == nil {
		return nil
	}
	return p.commits
}

func (p *part) finish(checkpoint uint64, sink *job) {
	for _, c := range slices.Clone(p.pending()) {
		if c.checkpoint == checkpoint {
			sink.commit(c)
			p.commits = slices.DeleteFunc(p.commits, func(other commit) bool { return other == c })
		}
	}
}

func (w *worker) announceCommits() {
	committed := w.complete
	if !w.recovered {
		w.recovered, committed = true, 0
	}
	w.send(&weirpb.Event{Event: &weirpb.Event_Committed{Committed: committed}})
}
