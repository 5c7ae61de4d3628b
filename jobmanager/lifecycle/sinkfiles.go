package lifecycle

import (
	weirpb "github.com/weirstream/weir/api/proto"
)

// keptSinkFiles is how many orders to remove a sink's files a leader keeps for TaskManagers that join later.
const keptSinkFiles = 100

// RemoveSinkFiles tells every TaskManager to remove the hidden files that a sink of a purged run has left.
func (c *Cluster) RemoveSinkFiles(left *weirpb.Leftovers) {
	order := &weirpb.Order{Order: &weirpb.Order_Leftovers{Leftovers: left}}
	c.sinkFiles = appendLatest(c.sinkFiles, order, keptSinkFiles)
	for _, h := range c.hosts {
		c.send(h, order)
	}
}

// announceSinkFiles repeats the latest orders to remove sink files, for a TaskManager that has just
// joined.
func (c *Cluster) announceSinkFiles(h *host) {
	for _, order := range c.sinkFiles {
		c.send(h, order)
	}
}
