package lifecycle

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// The cluster's status lists at most keptLost lost TaskManagers, each for lostTime.
const (
	keptLost = 100
	lostTime = 24 * time.Hour
)

// TaskManagers describes the TaskManagers, sorted by id.
func (c *Cluster) TaskManagers() (all []*weirpb.TaskManagerStatus) {
	for _, h := range c.hosts {
		all = append(all, &weirpb.TaskManagerStatus{
			Id: h.Id, Host: h.Host, Platform: h.Platform, Slots: h.Slots, SlotsUsed: uint32(h.slotsUsed(nil)), Jobs: h.jobNames(),
			Memory: h.Memory, Pid: h.Pid, Leaving: h.leaving, Joined: timestamppb.New(h.joined), Troubles: c.reasonsToAvoid(h),
		})
	}
	return all
}

// jobNames returns the jobs whose current attempts run on the host, sorted.
func (h *host) jobNames() (names []string) {
	for _, w := range h.workers {
		if j := w.attempt.job; j != nil && j.attempt == w.attempt {
			names = append(names, j.name)
		}
	}
	slices.Sort(names)
	return names
}

// LostTaskManagers describes those that went away without being released and have not come back, oldest first.
func (c *Cluster) LostTaskManagers() []*weirpb.LostTaskManager {
	return slices.DeleteFunc(slices.Clone(c.lost), func(t *weirpb.LostTaskManager) bool { return c.now().Sub(t.Time.AsTime()) > lostTime })
}

func (c *Cluster) noteLost(h *host, how string) {
	if !h.released {
		c.lost = appendLatest(c.lost, &weirpb.LostTaskManager{Id: h.Id, Host: h.Host, Time: timestamppb.New(c.now()), How: how, Jobs: h.jobNames()}, keptLost)
	}
}

func (c *Cluster) noteBack(h *host) {
	c.lost = slices.DeleteFunc(c.lost, func(t *weirpb.LostTaskManager) bool { return t.Id == h.Id })
}
