package worker

import (
	"github.com/weirstream/weir/internal/plan"
	"github.com/weirstream/weir/network"
	"github.com/weirstream/weir/taskmanager/task"
)

// wire makes this worker's tasks, and joins their channels to each other and to the mesh.
// It returns the tasks by subtask and number, with nil for a subtask that runs elsewhere.
func (a *Attempt) wire() [][]*task.Task {
	workers := a.Deploy.Workers
	slots := make([][]*task.Task, len(workers))
	for _, index := range a.share().Subtasks {
		slots[index] = task.NewSlot(a.env, index)
	}
	for index, slot := range slots {
		for _, t := range slot {
			for _, c := range t.Plan().ChannelsFrom(index, len(workers)) {
				if receivers := slots[c.To]; receivers != nil {
					network.Join(t.AddOutlet(c), receivers[c.Edge.To.Chain.Number].Gate(), c.Position)
				} else {
					a.Mesh.Export(workers[c.To], idOf(c), t.AddOutlet(c))
				}
			}
			for _, c := range t.Plan().ChannelsInto(index, len(workers)) {
				if slots[c.From] == nil {
					a.Mesh.Import(workers[c.From], idOf(c), t.Gate(), c.Position)
				}
			}
		}
	}
	return slots
}

func idOf(c plan.Channel) network.ChannelID {
	return network.ChannelID{Edge: c.Edge.Number, From: c.From, To: c.To}
}
