package task

// Lane names a sequence of records that must keep their order: those of one key group, or those of one split.
//
// One subtask handles a whole lane, at any parallelism. So if a checkpoint saves a record with its lane,
// a restore can give it to the subtask that gets the lane's later records. The zero value is no lane.
type Lane struct {
	Name  string
	Index uint32
}

// Lanes is the head of a chain whose records have lanes: a source, or the main input of a keyed operator.
type Lanes interface {
	// Lane returns the lane of the current record or timer. Between them it returns no lane.
	Lane() Lane
	// OwnsLane is true on exactly one subtask, whatever the lane.
	OwnsLane(Lane) bool
}
