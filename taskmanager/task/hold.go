package task

import "github.com/weirstream/weir/network"

// Hold lets a sender keep records back for as long as they could wait in a batch. The progress that the task
// sends stays where it is until it next flushes its outlets or passes a barrier, and just before that it calls release.
// That must put the records into their outlets, and must not wait.
//
// Hold returns a time that no later task's watermark passes before it has those records.
func (o *Operator) Hold(release func()) (watermarkLimit int64) {
	out := o.outputs
	if len(out.holders) == 0 {
		out.heldAt = out.progress()
	}
	out.holders = append(out.holders, release)
	return out.time.LimitAfter(out.heldAt)
}

// SendNow sends what waits in an outlet, with whatever credit there is.
func (o *Operator) SendNow(outlet *network.Outlet) {
	o.outputs.send(outlet, network.Batch{Progress: o.outputs.progress()})
}

// releaseHeld ends every [Operator.Hold].
func (out *outputs) releaseHeld() {
	for _, release := range out.holders {
		release()
	}
	out.holders = out.holders[:0]
}
