package graph

// LoadKeyedFirst is [Instance.LoadFirst] for an input that is routed by key, which must be the last that is declared.
// Like the updates of a broadcast table, its records then hold no watermark back.
func (i *Instance) LoadKeyedFirst(input int) {
	if !i.Rehearsing() {
		return
	}
	i.LoadFirst(input)
	i.Node.Timed = false
	for _, e := range i.Node.inputs {
		e.timed = e.timed && e.input != input
		i.Node.Timed = i.Node.Timed || e.timed
	}
}
