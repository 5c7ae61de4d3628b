package task

// Lane names records that keep their order, and that one subtask handles at any
// parallelism: those of a key group, or of a split. The zero value is none.
type Lane struct {
	Name  string
	Index uint32
}

// Lanes is a [Source] or a main [Input] whose records have lanes.
type Lanes interface {
	// Lane returns that of the current record or timer, and none between them.
	Lane() Lane
	// OwnsLane is true on exactly one subtask, whatever the lane.
	OwnsLane(Lane) bool
}

// Lanes returns the lanes of the chain's head, or nil if it has none. Call it after set-up.
func (t *Task) Lanes() Lanes {
	lanes, ok := t.source.(Lanes)
	if !ok && len(t.inputs.all) > 0 {
		lanes, _ = t.inputs.all[0].(Lanes)
	}
	return lanes
}
