package eventtime

// Traits is what a [Tracker] must know of its task.
type Traits struct {
	// Keyed says that the task has keyed state.
	Keyed bool
	// HasTimers says that the task has timers on event time.
	HasTimers bool
	// EmitsAtEnd says that the task may emit after its input has ended, from a wall timer or a hook.
	EmitsAtEnd bool
}

// Tracker is the event time of one task. It keeps three times, each of which follows the one before:
//
//  1. The target is where the task's inputs are.
//  2. The watermark is where the task's operators are. It moves toward the target one timer at a time,
//     so the task can stop between any two timers, as it must to pass a barrier among a million of them.
//  3. The progress is what the task promises to the tasks after it. It stays
//     just behind the timer that is firing, so nothing that a timer emits is late.
//
// None of them ever goes back, except in a source. That has no timers, and its progress is simply that of its [Source],
// which falls when a new split is found. The tasks after it keep the highest target that they have had.
type Tracker struct {
	traits Traits

	target    int64
	watermark int64
	progress  Progress
	// atTarget is what the progress becomes when the watermark has reached the target.
	atTarget Progress

	// restored is the highest watermark that was restored in this task or after it.
	// It decides what is late until the inputs have come as far again.
	restored int64
	// wasIdle says that the task has told others that it is idle. Time may have gone on without it, and it cannot know how far.
	wasIdle bool
	// told is the highest watermark that the task has sent, or EndOfTime once it has let time go on without it.
	told int64
	// last is the progress at which the task began its last work, and nil before that.
	last *Progress
}

// NewTracker returns the time of a task that has had no input.
func NewTracker() *Tracker {
	return &Tracker{target: NoWatermark, watermark: NoWatermark, restored: NoWatermark, told: NoWatermark, progress: Start(), atTarget: Start()}
}

// Begin gives the tracker its task's traits, and the highest watermark that was restored in the task or after it.
func (t *Tracker) Begin(traits Traits, restored int64) { t.traits, t.restored = traits, restored }

// Resume sets the target to the watermark of the task's restored state. Call [Tracker.CatchUp] next.
func (t *Tracker) Resume(watermark int64) { t.target = watermark }

// FollowSource takes in the progress of the source at the head of the task.
func (t *Tracker) FollowSource(source Progress) {
	t.atTarget = t.closingUntilEnd(source)
	t.progress = t.atTarget
}

// FollowInputs moves the target to where the task's channels are. Call [Tracker.CatchUp] next.
func (t *Tracker) FollowInputs(in *Inputs) {
	all, timed := in.all(), in.Timed()
	if timed.Activity == Closing && t.traits.HasTimers {
		timed.Activity = Idle // What a timer emits has a time of its own, which Closing would rule out.
	}
	t.atTarget = t.closingUntilEnd(Progress{
		Watermark: timed.Watermark,
		// A channel with no event time cannot make the task active, but it keeps the task from ending.
		Activity: min(timed.Activity, max(all.Activity, Idle)),
		Loaded:   all.Loaded,
	})
	if timed.Activity == Ended && in.anyTimed() {
		timed.Watermark = EndOfTime
	}
	t.target = max(t.target, timed.Watermark)
}

// closingUntilEnd keeps a task from saying that it has ended while it may still emit.
func (t *Tracker) closingUntilEnd(p Progress) Progress {
	if p.Activity == Ended && t.traits.EmitsAtEnd {
		p.Activity = Closing
	}
	return p
}

// Due reports whether a timer that is set for the given time must fire.
func (t *Tracker) Due(at int64) bool { return at <= t.target }

// Fire moves time to a timer that is about to fire.
func (t *Tracker) Fire(at int64) {
	t.watermark = max(t.watermark, at)
	// A window's result is stamped with its last instant, which is just before its timer.
	t.progress.Watermark = max(t.progress.Watermark, at-1)
}

// CatchUp moves time to the target, unless a timer is still due.
func (t *Tracker) CatchUp(timerDue bool) {
	if timerDue {
		t.progress.Activity = Active
		return
	}
	t.watermark = max(t.watermark, t.target)
	t.atTarget.Watermark = max(t.atTarget.Watermark, t.progress.Watermark)
	t.progress = t.atTarget
}

// RunOut makes every timer due, because the job is ending. The progress that the task sends stays at
// promised from now on. Idle tasks beside this one have yet to fire their last timers, whose output must not be late.
func (t *Tracker) RunOut(promised Progress) { t.last, t.target = &promised, EndOfTime }

// RunningOut reports whether the target is the end of time.
func (t *Tracker) RunningOut() bool { return t.target == EndOfTime }

// Ending reports whether [Tracker.RunOut] has been called.
func (t *Tracker) Ending() bool { return t.last != nil }

// Watermark returns the watermark that the task's operators see.
func (t *Tracker) Watermark() int64 { return t.watermark }

// Progress returns how far the records that leave the task's first operator have come.
func (t *Tracker) Progress() Progress { return t.progress }

// Promise returns what the task may tell others, when the records that leave its last operator have come as far as p.
func (t *Tracker) Promise(p Progress) Progress {
	if t.last != nil {
		p.Watermark, p.Activity = t.last.Watermark, t.last.Activity
	}
	return p
}

// Told notes that the task has sent a progress to another task.
func (t *Tracker) Told(p Progress) {
	t.wasIdle, t.told = t.wasIdle || p.Activity == Idle, t.LimitAfter(p)
}

// LimitAfter returns a time that no later task's watermark passes while this task sends no progress beyond p.
func (t *Tracker) LimitAfter(p Progress) int64 {
	if p.Activity != Active {
		return EndOfTime
	}
	return max(p.Watermark, t.told, t.restored)
}

// EarliestOnTime returns the earliest timestamp that is not late, as far as the task knows.
func (t *Tracker) EarliestOnTime() int64 {
	return min(max(t.progress.Watermark, t.restored, Earliest), Latest)
}

// OwnStamp returns the timestamp for output that no record with a timestamp has caused, such as a hook's.
// A task that has been idle leaves the choice to the next task, unless its keyed state needs a real time.
func (t *Tracker) OwnStamp() int64 {
	if t.wasIdle && !t.traits.Keyed {
		return Unstamped
	}
	return t.EarliestOnTime()
}
