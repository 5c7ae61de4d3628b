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

// A host is a TaskManager, for as long as its stream lasts.
type host struct {
	*weirpb.Register
	session           Session
	joined, heard     time.Time
	workers           []*worker // until they exit
	leaving, released bool
	// diskError and flaws, which is by binary, are the reasons to avoid it.
	diskError string
	flaws     map[string]flaw
}

// CheckJoin says whether a TaskManager that has waited since the given time may
// join. Another process with its id is either its former self, which will be
// lost, or a twin, which goes on speaking.
func (c *Cluster) CheckJoin(register *weirpb.Register, since time.Time) error {
	i := slices.IndexFunc(c.hosts, func(h *host) bool { return h.Id == register.Id && h.Instance != register.Instance })
	if i < 0 {
		return nil
	}
	// The last words of a process that has died may still have been on their way.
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

// Report takes in a message from a TaskManager.
func (c *Cluster) Report(session Session, report *weirpb.Report) {
	h := c.hostOf(session)
	if h == nil {
		return
	}
	h.heard = c.now()
	if beat := report.GetHeartbeat(); beat != nil {
		c.noteDisk(h, beat.DiskError)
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
	if !w.attempt.dismissed {
		w.observe(report)
		if j := w.attempt.job; j != nil {
			j.advance()
		}
	}
}

func (c *Cluster) hostOf(session Session) *host {
	if i := slices.IndexFunc(c.hosts, func(h *host) bool { return h.session == session }); i >= 0 {
		return c.hosts[i]
	}
	return nil
}

func (c *Cluster) lose(h *host, how string) {
	c.hosts = slices.DeleteFunc(c.hosts, func(other *host) bool { return other == h })
	c.cuts.forget(h)
	c.emit(HangUp{Session: h.session, Reason: how})
	for _, w := range h.workers {
		w.fail(lostMachine, &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "TaskManager " + h.Id + " " + how})
	}
	h.workers = nil
}

func (h *host) couldNotRun(reason string) *weirpb.Failure {
	return &weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "TaskManager " + h.Id + " could not run the worker: " + reason}
}

// excuse forgets a silence that was the listener's fault.
func (h *host) excuse(now time.Time) {
	h.heard = now
	for _, w := range h.workers {
		w.heard = now
	}
}

func (h *host) checkWorkers() {
	for _, w := range h.workers {
		// By the host's last word rather than the clock, so that its own silence is not put down to its workers.
		w.checkSilence(h.heard.Sub(w.heard))
	}
}

func (c *Cluster) send(h *host, order *weirpb.Order) { c.emit(Send{h.session, order}) }

func (c *Cluster) announceRuns(hosts ...*host) {
	runs := &weirpb.Runs{}
	for _, j := range c.jobs {
		if j.record != nil {
			runs.Known = append(runs.Known, j.record.Run)
		}
		if resumable(j.record) {
			runs.Resumable = append(runs.Resumable, j.record.Run)
		}
	}
	for _, h := range hosts {
		c.send(h, &weirpb.Order{Order: &weirpb.Order_Runs{Runs: runs}})
	}
}
