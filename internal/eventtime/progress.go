package eventtime

// Activity says whether a stream holds event time back.
type Activity uint8

// The activities, from the one that holds time back the most to the one that does so the least.
const (
	// Active is a stream that time waits for.
	Active Activity = iota
	// Idle is a stream that is quiet for now, so time goes on without it.
	Idle
	// Closing is a stream whose input has ended. Only records with no time of their own may follow, such as the output of an OnEnd hook.
	Closing
	// Ended is a stream on which no record will follow.
	Ended
)

// Progress is how far a stream has come. Every batch of records carries the progress of its sender.
type Progress struct {
	// Watermark promises that no later record has an earlier timestamp.
	Watermark int64
	Activity  Activity
	// Loaded says that every record which the sources held at the start has passed. A broadcast table's first load waits for it.
	Loaded bool
}

// Start returns the progress of a stream before its first batch.
func Start() Progress { return Progress{Watermark: NoWatermark} }

// nothing returns the progress of no stream at all. Merging it with another changes nothing.
func nothing() Progress { return Progress{Watermark: NoWatermark, Activity: Ended, Loaded: true} }

// Behind returns the progress of a stream while one of its records is kept back.
// The record arrived when the stream had come as far as arrival.
func (p Progress) Behind(arrival Progress) Progress {
	return Progress{Watermark: min(p.Watermark, arrival.Watermark), Activity: Active, Loaded: p.Loaded && arrival.Loaded}
}

// merge returns the progress of two streams together. The slowest active stream sets the time.
// If neither is active, time stands at the furthest that either has come.
func merge(p, q Progress) Progress {
	merged := Progress{Activity: min(p.Activity, q.Activity), Loaded: p.Loaded && q.Loaded}
	switch {
	case p.Activity == Active && q.Activity == Active:
		merged.Watermark = min(p.Watermark, q.Watermark)
	case p.Activity == Active:
		merged.Watermark = p.Watermark
	case q.Activity == Active:
		merged.Watermark = q.Watermark
	default:
		merged.Watermark = max(p.Watermark, q.Watermark)
	}
	return merged
}

// mergeInStep is [merge] for streams that hold time back until they end, even while they are idle.
func mergeInStep(p, q Progress) Progress {
	merged := merge(p, q)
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
