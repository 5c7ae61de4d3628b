package network

import "time"

const (
	// gateLoanBytes is the most that a gate lends to all its channels together.
	gateLoanBytes = 16 << 20
	// It lends the records that its consumer handles in at most loanTrips round trips.
	loanTrips = 2
	// A channel that has been quiet for quietTrips round trips, and for at least minQuiet, loses its loan.
	quietTrips = 8
	minQuiet   = 100 * time.Millisecond
	// minFlowTime is the shortest time over which a channel's flow is measured.
	minFlowTime = 10 * time.Millisecond
)

// lender gives the channels from other workers credit beyond their windows. It only computes.
//
// A window is sized for the gate's queue, but over a long link most of it is on the way: as records to the
// gate, or as credit back to the sender. So each channel is lent what it has lately carried in one round
// trip. That much is on the way and not in the queue, so a barrier waits behind no more records than over a
// short link. If the consumer stalls, the loans do end up in the queue, and so their sum has a limit.
type lender struct {
	// bytes limits lent.bytes.
	bytes int64
	// lent is the sum of what the loans hold.
	lent  amount
	loans []loan
}

type loan struct {
	// roundTrip is zero within a worker, and until the link has measured it.
	roundTrip time.Duration
	// granted is the loan in the latest grant. held is more after a loan was lowered, for as long as the sender may have used the higher one.
	granted, held amount
	// flow is what the channel has lately carried in one round trip. The next measurement covers carried, from since on.
	flow, carried amount
	since         time.Time
	// active is when the channel last carried something, or lost its loan.
	active time.Time
}

// carry notes that a channel's batch is done with.
func (l *lender) carry(channel int, cost amount, now time.Time) {
	c := &l.loans[channel]
	if c.roundTrip == 0 || cost.records == 0 {
		return
	}
	l.hold(c, c.held.minus(cost).atLeast(c.granted))
	c.active, c.carried = now, c.carried.plus(cost)
	if took := now.Sub(c.since); took >= max(c.roundTrip, minFlowTime) {
		trips := float64(took) / float64(c.roundTrip)
		c.flow = amount{int64(float64(c.carried.records) / trips), int64(float64(c.carried.bytes) / trips)}
		c.carried, c.since = amount{}, now
	}
}

// lend returns a channel's loan for its next grant. perRecord is the consumer's nanoseconds a record.
// A loan is of whole batches, since a sender makes a whole batch out of any credit that is left.
func (l *lender) lend(channel int, perRecord float64, batch int64) amount {
	c := &l.loans[channel]
	perTrip := int64(float64(c.roundTrip) / max(perRecord, 1))
	available := amount{loanTrips * perTrip, l.bytes}.minus(l.lent).plus(c.held).atLeast(amount{})
	c.granted = amount{min(c.flow.records, perTrip, available.records) / batch * batch, min(c.flow.bytes, available.bytes)}
	l.hold(c, c.held.atLeast(c.granted))
	return c.granted
}

// reclaim takes back the loan of a channel whose queue is empty, if it has been quiet for long. That takes
// two calls, a while apart. The first reports that the channel needs a new grant, which has no loan. By the
// second, whatever was sent before that grant would have arrived, so the loan can go to other channels.
func (l *lender) reclaim(channel int, now time.Time) (needsGrant bool) {
	c := &l.loans[channel]
	if c.held == (amount{}) || now.Sub(c.active) < max(quietTrips*c.roundTrip, minQuiet) {
		return false
	}
	if c.granted == (amount{}) {
		l.hold(c, amount{})
		return false
	}
	c.flow, c.active = amount{}, now
	return true
}

func (l *lender) hold(c *loan, held amount) {
	l.lent, c.held = l.lent.minus(c.held).plus(held), held
}
