package simulation

import (
	"slices"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// linkTimeout is how long a worker takes to give a link up.
const linkTimeout = 5 * time.Second

// machines holds the faults that are never mended, by the ids of their TaskManagers.
type machines struct {
	// A tight disk passes the TaskManager's check, but has no room for a checkpoint.
	tight []string
	cuts  [][2]string
}

// tightenDisk spares one TaskManager, so that the jobs can finish.
func (t *taskmanager) tightenDisk() {
	if t.id != "x" {
		t.w.machines.tight = append(t.w.machines.tight, t.id)
	}
}

func (t *taskmanager) cutFrom(id string) {
	t.w.machines.cuts = append(t.w.machines.cuts, [2]string{t.id, id})
}

func (t *taskmanager) heartbeat() *weirpb.Report {
	beat := &weirpb.Heartbeat{}
	if t.diskFull {
		beat.DiskError = "disk full"
	}
	return &weirpb.Report{Report: &weirpb.Report_Heartbeat{Heartbeat: beat}}
}

// meetsBadDisk fails a worker that cannot write a checkpoint's files.
func (w *worker) meetsBadDisk() bool {
	if !w.host.diskFull && !slices.Contains(w.w.machines.tight, w.host.id) {
		return false
	}
	w.w.tally["worker met a bad disk"]++
	w.failWith(&weirpb.Failure{Kind: weirpb.Failure_RETRYABLE, Message: "no space left", Host: true})
	return true
}

// meetsCut fails, after a while, a worker that cannot reach one of its peers.
func (w *worker) meetsCut(opening bool) bool {
	i := slices.IndexFunc(w.deploy.Workers, func(address string) bool {
		id, _, _ := strings.Cut(address, ":")
		cuts := w.w.machines.cuts
		return id != w.host.id && (slices.Contains(cuts, [2]string{id, w.host.id}) || slices.Contains(cuts, [2]string{w.host.id, id}))
	})
	if i < 0 {
		return false
	}
	w.w.tally["worker met a cut"]++
	w.w.after(linkTimeout, &w.process, func() {
		w.failWith(&weirpb.Failure{Kind: weirpb.Failure_PEER, Message: "no answer", Peer: w.deploy.Workers[i], Unreachable: opening})
	})
	return true
}
