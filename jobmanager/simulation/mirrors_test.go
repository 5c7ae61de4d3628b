package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint"
)

// A keeper does what mirror.proto asks of a TaskManager. Its mirrors outlast a control stream.
type keeper struct {
	mirrors map[string]*weirpb.MirrorStatus // by run
}

// chooseBackend puts half of the seeds on Pebble, and half of each kind above the size at which mirrors matter most.
func (w *world) chooseBackend() {
	w.backend = pick(w, []weirpb.Backend{weirpb.Backend_HEAP, weirpb.Backend_PEBBLE})
	w.subtaskBytes = pick(w, []int64{0, largeState})
}

const largeState = 1 << 30

func (t *taskmanager) reportMirrors() {
	reports := &weirpb.MirrorReports{}
	for _, run := range slices.Sorted(maps.Keys(t.mirrors)) {
		reports.Mirrors = append(reports.Mirrors, proto.CloneOf(t.mirrors[run]))
	}
	t.report(&weirpb.Report{Report: &weirpb.Report_Mirrors{Mirrors: reports}})
}

func (t *taskmanager) keepMirrors(orders *weirpb.MirrorOrders) {
	before := t.mirrors
	t.mirrors = make(map[string]*weirpb.MirrorStatus)
	for _, order := range orders.Mirrors {
		id, _ := checkpoint.IDOf(order.Manifest.Name)
		run, _, _ := strings.Cut(order.Run, "-") // An erasure adds to the name: see lifecycle.LocalName.
		if !t.w.jobs[run].recorded[id] {
			violated("%s is to mirror checkpoint %d, which is not recorded", t.id, id)
		}
		m := before[order.Run]
		if m == nil || !m.GivenUp && !slices.Equal(m.Subtasks, order.Subtasks) {
			m = &weirpb.MirrorStatus{Job: order.Job, Run: order.Run, Subtasks: order.Subtasks}
		}
		t.mirrors[order.Run] = m
		t.w.step("mirrors", &t.process, func() { t.download(m, id) })
	}
	if len(before) > 0 {
		t.reportMirrors()
	}
}

func (t *taskmanager) download(m *weirpb.MirrorStatus, id uint64) {
	switch {
	case t.mirrors[m.Run] != m || m.GivenUp:
		return
	case t.diskFull || slices.Contains(t.w.machines.tight, t.id):
		t.w.tally["mirror given up"]++
		m.GivenUp, m.Checkpoint, m.Error = true, 0, "no room"
	default:
		m.Checkpoint = max(m.Checkpoint, id)
	}
	t.reportMirrors()
}

// noteMirrorUse counts a worker that starts a subtask from a mirror with the whole of its checkpoint.
func (w *worker) noteMirrorUse() {
	m := w.host.mirrors[w.deploy.Run]
	id, _ := checkpoint.IDOf(w.deploy.Restore.GetManifest().GetName())
	if id != 0 && m.GetCheckpoint() == id && slices.ContainsFunc(m.Subtasks, func(subtask uint32) bool {
		return int(subtask) < len(w.deploy.Workers) && w.deploy.Workers[subtask] == w.address
	}) {
		w.w.tally["restart on a mirror"]++
	}
}

func (w *world) mirrorCount() (n int) {
	for _, t := range w.taskmanagers {
		n += len(t.mirrors)
	}
	return n
}

func describeMirrors(s *weirpb.JobStatus) string {
	var all []string
	for _, m := range s.Mirrors {
		if m.Taskmanager == "" {
			all = append(all, fmt.Sprintf("%v nowhere (%s)", m.Subtasks, m.Error))
		} else {
			all = append(all, fmt.Sprintf("%v on %s at checkpoint %d", m.Subtasks, m.Taskmanager, m.Checkpoint))
		}
	}
	return fmt.Sprintf("%s runs on %v; mirrors: [%s]", s.Name, s.Taskmanagers, strings.Join(all, ", "))
}
