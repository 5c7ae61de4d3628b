package plan

import (
	"slices"

	weirpb "github.com/weirstream/weir/api/proto"
)

// FirstLoad is a table, broadcast or keyed, that is loaded first: its operator takes no other
// records until the table has all that the table's sources held when the job began.
//
// To refuse those records at the operator is not enough. A barrier behind them would never align, while
// the rest of the table waited behind that same barrier. So the tasks that feed the operator's other inputs
// are held too: they emit nothing, and only pass barriers. Each held subtask waits for the copy of the
// table in its own slot. Once any copy is loaded, all are by the next barrier, so whatever a released
// subtask sends can be handled before that barrier must pass.
type FirstLoad struct {
	Operator *Operator
	// Input is the number of the input that the table's updates arrive on.
	Input int
	// Held lists the tasks that are held until the table is loaded.
	Held []*Task
}

func (p *Plan) findFirstLoads() {
	for _, o := range p.Operators {
		for _, input := range o.GetLoadFirstInputs() {
			load := &FirstLoad{Operator: o, Input: int(input), Held: upstreamOf(o.inputs(false))}
			o.Chain.FirstLoads = append(o.Chain.FirstLoads, load)
			for _, held := range load.Held {
				held.HeldFor = append(held.HeldFor, load)
			}
		}
	}
}

// FillsTable reports whether an edge carries the updates of a table: a broadcast one, or a keyed one that is loaded first.
func (e *Edge) FillsTable() bool {
	return e.Routing == weirpb.Edge_BROADCAST || slices.Contains(e.To.GetLoadFirstInputs(), uint32(e.Input))
}

// inputs returns the inputs that fill the operator's tables, or else the others.
func (o *Operator) inputs(tables bool) []*Edge {
	return slices.DeleteFunc(slices.Clone(o.Inputs), func(e *Edge) bool { return e.FillsTable() != tables })
}

// TableFeeders returns the tasks that feed the operator's tables, directly or not.
func (o *Operator) TableFeeders() []*Task { return upstreamOf(o.inputs(true)) }

// Deadlocked returns the operators whose first load holds a task that some first load needs. A job with one cannot run.
func (p *Plan) Deadlocked() (operators []*Operator) {
	culprits := map[*Operator]bool{}
	for _, t := range p.Tasks {
		if len(t.FirstLoads) == 0 {
			continue
		}
		for _, feeder := range t.Head().TableFeeders() {
			for _, load := range feeder.HeldFor {
				culprits[load.Operator] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Operators), func(o *Operator) bool { return !culprits[o] })
}
