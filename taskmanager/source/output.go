package source

import (
	"context"
	"errors"
	"sync"
	"time"
)

// errParked is what an [Output] returns to a reader whose split must wait for its turn.
var errParked = errors.New("the split waits for its turn")

// Output takes what a reader finds in one split, on the reader's goroutine. stream.Output explains its methods.
type Output[T, P any] struct {
	driver *driver[T, P]
	split  *split[T, P]
}

// offer is what a reader waits for the loop to deal with: records to emit, or else a change to make.
type offer[T, P any] struct {
	records []T
	after   func(int) P
	// next is the first record that is not emitted yet.
	next   int
	change func()
}

// EmitAll emits records. after(i) is the position after records[i].
func (o *Output[T, P]) EmitAll(records []T, after func(i int) P) error {
	if len(records) == 0 {
		return nil
	}
	return o.offer(offer[T, P]{records: records, after: after})
}

// Advance moves the split's position.
func (o *Output[T, P]) Advance(to P) error {
	return o.change(func() { o.split.position = to })
}

// Reject gives up a record, and moves the split past it.
func (o *Output[T, P]) Reject(position, reason string, data []byte, after P) error {
	return o.change(func() {
		o.driver.op.Check(o.driver.Reject(position, reason, data))
		o.split.position = after
	})
}

// CaughtUp says that the split has nothing more for now.
func (o *Output[T, P]) CaughtUp() error {
	return o.change(func() { o.driver.rules.CaughtUp(o.split.Split) })
}

// StepAside lets other splits be read while this one stays open.
func (o *Output[T, P]) StepAside() error {
	return o.change(func() { o.driver.rules.StepAside(o.split.Split) })
}

// Behind takes back CaughtUp.
func (o *Output[T, P]) Behind() error {
	return o.change(func() { o.driver.rules.Behind(o.split.Split) })
}

// Promise moves the split's watermark with no record.
func (o *Output[T, P]) Promise(watermark int64) error {
	return o.change(func() { o.driver.rules.Promise(o.split.Split, watermark, time.Now()) })
}

func (o *Output[T, P]) change(change func()) error { return o.offer(offer[T, P]{change: change}) }

// offer hands an offer to the loop, and waits until the loop is done with it.
func (o *Output[T, P]) offer(offer offer[T, P]) error {
	if !o.split.parking {
		o.post(offer)
		select {
		case <-o.split.taken:
		case <-o.driver.op.LoopEnded():
			return context.Canceled
		}
	}
	if o.split.parking {
		return errParked
	}
	return nil
}

func (o *Output[T, P]) post(offer offer[T, P]) {
	o.split.offer = offer
	o.driver.offers.add(o.split)
	o.driver.op.Mailbox.Wake()
}

// offers holds the splits whose offer the loop has not seen yet. A reader waits for its answer, so each open split is there at most once.
type offers[T, P any] struct {
	mu     sync.Mutex
	splits []*split[T, P]
}

func (o *offers[T, P]) add(sp *split[T, P]) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.splits = append(o.splits, sp)
}

// moveTo appends the splits to a slice, and forgets them.
func (o *offers[T, P]) moveTo(ready []*split[T, P]) []*split[T, P] {
	o.mu.Lock()
	defer o.mu.Unlock()
	ready = append(ready, o.splits...)
	o.splits = o.splits[:0]
	return ready
}
