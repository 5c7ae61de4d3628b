package why

import (
	"fmt"

	"github.com/dustin/go-humanize"

	weirpb "github.com/weirstream/weir/api/proto"
)

// memory warns of a worker that will be ended if its host runs out of memory.
func (q *inquiry) memory() {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	advice := "Give the TaskManager more --memory, or spread the job over more TaskManagers with " + q.command("rescale", "N") + "."
	if q.job.Backend != weirpb.Backend_PEBBLE {
		advice = "If its state will go on growing, move it to disk with " + q.command("upgrade", "JOB --backend pebble") + ". " + advice
	}
	for _, worker := range q.job.Workers {
		if excess := worker.Stats.GetMemoryExcess(); excess != nil {
			q.add(Finding{Cause: Memory, Advice: advice, Text: fmt.Sprintf(
				"Its worker on %s has %s of memory, and its share is %s. That host has %s in use, and at %s ends the worker that is furthest past its share.",
				worker.Taskmanager, size(excess.Used), size(excess.Share), size(excess.HostUsed), size(excess.HostLimit))})
		}
	}
}
