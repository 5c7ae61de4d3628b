package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

// A Session stands for one control stream.
type Session uint64

// A host is a connected TaskManager. One that reconnects becomes a new host.
type host struct {
	*weirpb.Register
	session           Session
	joined, heard     time.Time
	workers           []*worker // those that have not exited
	leaving, released bool
	unreported        int // how many of its survivors it has yet to report
	// runs is the list that the host was last sent.
	runs *weirpb.Runs
	// diskError and flaws are the reasons to avoid the host. The key of flaws is a binary's checksum.
	diskError string
	flaws     map[string]flaw
	mirrors   hostMirrors
}

// CheckJoin says whether a TaskManager may join, given the time since which it has waited. If another
// process is connected with the same id, CheckJoin returns [ErrBusy] until that process is either lost, as
// after a restart, or heard from again. In the second case both are alive, and the newcomer is refused.
func (c *Cluster) CheckJoin(register *weirpb.Register, since time.Time) error {
	i := slices.IndexFunc(c.hosts, func(h *host) bool { return h.Id == register.Id && h.Instance != register.Instance })
	if i < 0 {
		return nil
	}
	// A report that came just after since may have been sent by a process that is now dead.
	if h := c.hosts[i]; h.heard.Sub(since) > weirpb.HeartbeatInterval {
		return status.Errorf(codes.FailedPrecondition, "process %d on %s is running with the same id, %s, as if its data folder was copied: "+
			"give this one an empty --data", h.Pid, h.Host, h.Id)
	}
	return ErrBusy
}

// Join adds a TaskManager, in the place of any that has the same id.
func (c *Cluster) Join(register *weirpb.Register) Session {
	search := func(h *host, id string) int { return cmp.Compare(h.Id, id) }
	i, known := slices.BinarySearchFunc(c.hosts, register.Id, search)
	if known {
		c.lose(c.hosts[i], "connected again")
	}
	h := &host{Register: register, session: Session(c.newID()), joined: c.now(), heard: c.now(), flaws: make(map[string]flaw)}
	c.hosts = slices.Insert(c.hosts, i, h)
	c.noteBack(h)
	c.awaitSurvivorsOf(h)
	c.announceRuns(h)
	c.announceSinkFiles(h)
	c.advance()
	return h.session
}

// Disconnected says that a stream has ended.
func (c *Cluster) Disconnected(session Session) {
	if h := c.hostOf(session); h != nil {
		c.lose(h, "disconnected")
		c.advance()
	}
}

// Report handles a message from a TaskManager.
func (c *Cluster) Report(session Session, report *weirpb.Report) {
	h := c.hostOf(session)
	if h == nil {
		return
	}
	h.heard = c.now()
	if beat := report.GetHeartbeat(); beat != nil {
		c.noteDisk(h, beat.DiskError)
	}
	if s := report.GetSurvivor(); s != nil {
		c.takeSurvivor(h, report.Worker, s)
		return
	}
	if mirrors := report.GetMirrors(); mirrors != nil {
		c.noteMirrors(h, mirrors)
	}
	if report.GetLeaving() != nil {
		h.leaving = true
		c.advance()
	}
	i := slices.IndexFunc(h.workers, func(w *worker) bool { return w.id == report.Worker })
	if i < 0 {
		return
	}
	w := h.workers[i]
	if report.GetExited() != nil {
		h.workers = slices.Delete(h.workers, i, i+1)
	}
	if !w.attempt.in(phaseDismissed) {
		w.observe(report)
		if j := w.attempt.job; j != nil && !Routine(report) {
			j.advance()
		}
	}
}

// Routine reports whether all that follows from a report can wait for the next tick. A job gets such reports
// from each of its workers, and to look at the whole job after each would cost the square of their number.
func Routine(report *weirpb.Report) bool {
	return report.GetEvent().GetStats() != nil || report.GetHeartbeat() != nil
}

func (c *Cluster) hostOf(session Session) *host {
	if i := slices.IndexFunc(c.hosts, func(h *host) bool { return h.session == session }); i >= 0 {
		return c.hosts[i]
	}
	return nil
}

func (c *Cluster) lose(h *host, how string) {
	c.hosts = slices.DeleteFunc(c.hosts, func(other *host) bool { return other == h })
	c.noteLost(h, how)
	c.cuts.forget(h)
	for _, j := range c.jobs {
		j.noteLostHolder(h)
	}
	c.emit(HangUp{Session: h.session, Reason: how})
	for _, w := range h.workers {
		w.fail(lostMachine, &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "TaskManager " + h.Id + " " + how})
	}
	h.workers = nil
}

func (h *host) couldNotRun(reason string) *weirpb.Failure {
	return &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "TaskManager " + h.Id + " could not run the worker: " + reason}
}

// excuse treats the host and its workers as just heard from. It is for a silence that this process caused
// by stalling.
func (h *host) excuse(now time.Time) {
	h.heard = now
	for _, w := range h.workers {
		w.heard = now
	}
}

func (h *host) checkWorkers() {
	for _, w := range h.workers {
		// Measure up to the host's last report, not up to now, so that a silent host is not taken for a silent
		// worker.
		w.checkSilence(h.heard.Sub(w.heard))
	}
}

func (c *Cluster) send(h *host, order *weirpb.Order) {
	if order.GetCommand() == nil {
		c.announceRuns(h) // A command is for a worker whose run the host knows.
	}
	c.emit(Send{h.session, order})
}
