package plan

import weirpb "github.com/weirstream/weir/api/proto"

// Channel joins one subtask to another, along an edge between two tasks.
type Channel struct {
	Edge *Edge
	// From and To are the indexes of the two subtasks.
	From, To int
	// Position is the channel's place among all the channels into the receiving subtask.
	Position int
}

// ChannelsInto returns the channels that lead into one subtask of t, in the order of their positions.
func (t *Task) ChannelsInto(subtask, parallelism int) (channels []Channel) {
	for _, e := range t.Inputs {
		first, count := e.peers(subtask, parallelism)
		for from := first; from < first+count; from++ {
			channels = append(channels, e.channel(from, subtask, parallelism))
		}
	}
	return channels
}

// ChannelsFrom returns the channels that leave one subtask of t. Those of one edge are in the order of the subtasks that they lead to.
func (t *Task) ChannelsFrom(subtask, parallelism int) (channels []Channel) {
	for _, e := range t.Outputs {
		first, count := e.peers(subtask, parallelism)
		for to := first; to < first+count; to++ {
			channels = append(channels, e.channel(subtask, to, parallelism))
		}
	}
	return channels
}

// peers returns the range of subtasks at the other end of the edge that a subtask has a channel with.
func (e *Edge) peers(subtask, parallelism int) (first, count int) {
	if e.Routing == weirpb.Edge_FORWARD {
		return subtask, 1
	}
	return 0, parallelism
}

// channel is the one place that gives a channel its position: by its edge, and then by its sender.
func (e *Edge) channel(from, to, parallelism int) Channel {
	c := Channel{Edge: e, From: from, To: to}
	for _, input := range e.To.Chain.Inputs {
		first, count := input.peers(to, parallelism)
		if input == e {
			c.Position += from - first
			break
		}
		c.Position += count
	}
	return c
}
