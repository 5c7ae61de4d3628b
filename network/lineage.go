package network

// Lineage says where a channel's event time comes from.
type Lineage struct {
	// Origin numbers the set of sources behind the channel, from zero within its gate.
	Origin int
	// Follows says that the sender hears from every subtask of those sources. It is
	// idle only if they all are, so while any other channel of its origin is ahead,
	// it has merely not heard yet, and may have timers to fire when it does.
	Follows bool
}

// origin is the progress of the channels that have the same sources behind them.
type origin struct{ followers, others Progress }

func (o *origin) add(p Progress, follows bool) {
	if follows {
		o.followers = inStep(o.followers, p)
	} else {
		o.others = o.others.Merge(p)
	}
}

func (o origin) progress() Progress {
	if o.others.Activity == Active || o.followers.Activity == Ended {
		return inStep(o.followers, o.others)
	}
	p := o.followers.Merge(o.others)
	p.Watermark = o.followers.Watermark
	return p
}

// inStep is [Progress.Merge] for streams that hold time back until they end, even while idle.
func inStep(p, q Progress) Progress {
	merged := p.Merge(q)
	switch {
	case p.Activity != Ended && q.Activity != Ended:
		merged.Watermark = min(p.Watermark, q.Watermark)
	case p.Activity != Ended:
		merged.Watermark = p.Watermark
	case q.Activity != Ended:
		merged.Watermark = q.Watermark
	}
	return merged
}
