package lifecycle

import weirpb "github.com/weirstream/weir/api/proto"

// Each TaskManager is told which runs there are, so that it keeps their files and removes all others. To send
// the whole list to all of them at each change would cost jobs × TaskManagers for every submission. So a
// TaskManager gets the latest list only just before an order that may make it store something, or else with
// its next heartbeat.

// announceRuns sends a host the list of runs, unless it has the latest.
func (c *Cluster) announceRuns(h *host) {
	if c.runs == nil {
		c.runs = &weirpb.Runs{}
		for _, j := range c.jobs {
			if j.record != nil {
				c.runs.Known = append(c.runs.Known, LocalName(j.record))
			}
			if resumable(j.record) {
				c.runs.Resumable = append(c.runs.Resumable, LocalName(j.record))
			}
		}
	}
	if h.runs != c.runs {
		h.runs = c.runs
		c.emit(Send{h.session, &weirpb.Order{Order: &weirpb.Order_Runs{Runs: c.runs}}})
	}
}
