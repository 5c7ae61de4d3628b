package lifecycle

import "slices"

// A job remembers at most keptLostHolders of the TaskManagers that were lost while they held its state.
const keptLostHolders = 100

// noteLostHolder remembers a lost TaskManager if it has a mirror or a worker of the job. The record names neither
// mirrors nor followers.
func (j *job) noteLostHolder(h *host) {
	holds := slices.Contains(j.mirrors(), h) || slices.ContainsFunc(h.workers, func(w *worker) bool { return w.attempt.job == j })
	if holds && !slices.Contains(j.lostHolders, h.Id) {
		j.lostHolders = appendLatest(j.lostHolders, h.Id, keptLostHolders)
	}
}

// LostHolders returns the ids of the TaskManagers that this leader lost while they held state of a job. Some may
// be back.
func (c *Cluster) LostHolders(name string) []string {
	j, err := c.find(name)
	if err != nil {
		return nil
	}
	return slices.Clone(j.lostHolders)
}
