package worker

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// channel is one channel of the whole job.
type channel struct {
	network.ChannelID
	edge             *weirpb.Edge
	fromTask, toTask int
}

// wire makes this worker's tasks and their channels. It returns the tasks by
// subtask and number, with nil for a subtask that runs elsewhere.
func (a *Attempt) wire() [][]*task.Task {
	workers := a.Deploy.Workers
	slots := make([][]*task.Task, len(workers))
	for index, address := range workers {
		if a.Mesh == nil || address == a.Mesh.Address() {
			slots[index] = task.NewSlot(a.env, index)
		}
	}
	channels := channelsOf(a.Graph.Plan, len(workers))

	inlets := map[*task.Task][]network.Inlet{}
	positions := make([]int, len(channels))
	for i, c := range channels {
		if slots[c.To] != nil {
			to := slots[c.To][c.toTask]
			positions[i] = len(inlets[to])
			inlets[to] = append(inlets[to], network.Inlet{
				Input: int(c.edge.Input), Timed: c.edge.Timed,
				Keyed: c.edge.Routing == weirpb.Edge_KEYED, Broadcast: c.edge.Routing == weirpb.Edge_BROADCAST,
			})
		}
	}
	for t, inlets := range inlets {
		t.Gate = network.NewGate(inlets, t.Wake)
	}

	for i, c := range channels {
		switch from, to := slots[c.From], slots[c.To]; {
		case from != nil && to != nil:
			network.Join(from[c.fromTask].AddOutlet(c.Edge), to[c.toTask].Gate, positions[i])
		case from != nil:
			a.Mesh.Export(workers[c.To], c.ChannelID, from[c.fromTask].AddOutlet(c.Edge))
		case to != nil:
			a.Mesh.Import(workers[c.From], c.ChannelID, to[c.toTask].Gate, positions[i])
		}
	}
	return slots
}

// channelsOf lists the channels of every edge that leaves its task.
func channelsOf(plan *weirpb.Plan, parallelism int) []channel {
	tasks := map[string]int{}
	for _, operator := range plan.Operators {
		tasks[operator.Id] = int(operator.Task)
	}
	var channels []channel
	for number, edge := range plan.Edges {
		if tasks[edge.From] == tasks[edge.To] {
			continue
		}
		for from := range parallelism {
			for to := range parallelism {
				if from == to || edge.Routing != weirpb.Edge_FORWARD {
					channels = append(channels, channel{network.ChannelID{Edge: number, From: from, To: to}, edge, tasks[edge.From], tasks[edge.To]})
				}
			}
		}
	}
	return channels
}
