package network

import (
	"sync/atomic"

	"github.com/weirstream/weir/internal/eventtime"
)

// overdraft is how much more a channel may send, after the batch that used up
// its credit, while its task finishes one input record. It lets the task return
// to its loop, and see a barrier.
var overdraft = amount{records: 1024, bytes: 256 << 10}

// Outlet is the sending end of a channel. One task uses it: it appends a record
// to Data, and its timestamp to Times if the edge has them, then calls Added.
type Outlet struct {
	Data  []byte
	Times Times
	// Combined is that of the waiting records' [Batch]. Sending clears it.
	Combined bool

	records int
	full    int // records
	sent    amount
	told    eventtime.Progress
	// ceiling is where the overdraft ends. It is zero while there is credit.
	ceiling amount

	credit atomic.Pointer[grant]
	wake   func()
	// carry takes a batch to its gate. It keeps no reference to the batch's data.
	carry func(Batch) error
}

// NewOutlet returns an outlet that calls wake when it gets credit.
func NewOutlet(wake func()) *Outlet {
	o := &Outlet{full: firstGrant.batch, told: eventtime.Start(), wake: wake}
	o.credit.Store(&firstGrant)
	return o
}

// Added counts a record, and reports whether the batch is now full.
func (o *Outlet) Added() bool {
	o.records++
	return o.records >= o.full || len(o.Data)+len(o.Times) >= maxBatchBytes
}

// Waiting returns the number of records not yet sent.
func (o *Outlet) Waiting() int { return o.records }

// Told returns the progress that the receiver was last sent.
func (o *Outlet) Told() eventtime.Progress { return o.told }

// Send sends the waiting records as a batch, with whatever credit there is.
// The caller gives the batch's progress and barrier.
func (o *Outlet) Send(batch Batch) error {
	o.Data = append(o.Data, o.Times...)
	batch.Data, batch.Records, batch.Combined, o.Combined = o.Data, o.records, o.Combined, false
	o.sent, o.told = o.sent.plus(batch.cost()), batch.Progress
	err := o.carry(batch)
	if o.Spent() && o.ceiling == (amount{}) {
		o.ceiling = o.sent.plus(overdraft)
	}

	o.Data, o.Times, o.records, o.full = o.Data[:0], o.Times[:0], 0, o.credit.Load().batch
	if cap(o.Data) > 2*bufferSize {
		o.Data = nil
	}
	return err
}

// Spent reports whether the channel is out of credit, so that its task must take no more input.
func (o *Outlet) Spent() bool {
	spent := o.sent.reaches(o.credit.Load().limit)
	if !spent {
		o.ceiling = amount{}
	}
	return spent
}

// Overdrawn reports whether the task must wait for credit even in the middle of a record.
func (o *Outlet) Overdrawn() bool {
	return o.Spent() && o.ceiling != (amount{}) && o.sent.reaches(o.ceiling)
}

func (o *Outlet) receive(g grant) {
	o.credit.Store(&g)
	o.wake()
}

// Join makes a channel within one worker, from an outlet to a gate's channel.
func Join(from *Outlet, to *Gate, channel int) {
	from.carry = func(batch Batch) error {
		batch.Data = append(newBuffer(len(batch.Data)), batch.Data...)
		return to.deliver(channel, batch)
	}
	to.channels[channel].grant = from.receive
}
