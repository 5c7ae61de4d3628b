package network

import "time"

const (
	// A gate holds about gateWork of its consumer's time, shared among its
	// channels, which bounds how long a barrier waits behind records.
	gateWork       = 100 * time.Millisecond
	minChannelWork = 10 * time.Millisecond

	// A sender stops for all its channels when one is spent. If a slow consumer's channels held a record or two
	// each, one busy sender would keep only a few subtasks at work. So a channel may hold up to
	// spreadRecords, as far as the other channels leave their shares of gateWork unused.
	spreadRecords = 16

	gateBytes       = 32 << 20
	minChannelBytes = 256 << 10
	maxChannelBytes = 2 << 20
	// scarceChannelBytes is the least that a lack of memory leaves a channel.
	scarceChannelBytes = 8 << 10

	// A window is sent in this many batches, and renewed as often.
	batchesPerWindow = 4
)

// amount is a quantity of credit.
type amount struct{ records, bytes int64 }

func (a amount) plus(b amount) amount { return amount{a.records + b.records, a.bytes + b.bytes} }

func (a amount) minus(b amount) amount { return amount{a.records - b.records, a.bytes - b.bytes} }

func (a amount) atLeast(b amount) amount {
	return amount{max(a.records, b.records), max(a.bytes, b.bytes)}
}

// reaches reports whether a is at or past the limit in either measure.
func (a amount) reaches(limit amount) bool {
	return a.records >= limit.records || a.bytes >= limit.bytes
}

// grant is what a receiver allows a channel.
type grant struct {
	limit amount // since the channel began
	batch int    // records in a full batch
}

// firstGrant is what a channel starts with. Nothing is known of the consumer's
// speed yet, and it may take a second over each record.
var firstGrant = grant{limit: amount{records: 1, bytes: minChannelBytes}, batch: 1}

// ledger decides the credit of a gate's channels. It only computes.
//
// A sender stops when it reaches its limit. The limit is always renewed before
// the consumer reaches it, so a sender never waits on an empty channel.
// The limit is a window ahead of the consumer, and over a long link a loan further: see [lender].
type ledger struct {
	work      time.Duration // what one channel should hold
	bytes     int64
	perRecord float64 // the consumer's recent nanoseconds a record
	accounts  []account
	// records counts what all the channels have carried.
	records int64
	lender  lender
}

type account struct {
	consumed amount
	renewAt  amount
	// ownAtRenewal and allAtRenewal are consumed.records and the ledger's records, as of the last renewal.
	ownAtRenewal, allAtRenewal int64
	window                     int64 // records
	batch                      int   // records
}

func newLedger(channels int) ledger {
	l := ledger{
		work:     max(gateWork/time.Duration(channels), minChannelWork),
		bytes:    min(max(gateBytes/int64(channels), minChannelBytes), maxChannelBytes),
		accounts: make([]account, channels),
		lender:   lender{bytes: gateLoanBytes, loans: make([]loan, channels)},
	}
	for i := range l.accounts {
		l.accounts[i] = account{renewAt: firstGrant.limit, window: firstGrant.limit.records, batch: firstGrant.batch}
	}
	return l
}

// limitChannels keeps the credit of all channels, loans included, within so many bytes for each.
func (l *ledger) limitChannels(bytes int64) {
	l.bytes = min(l.bytes, max(bytes, scarceChannelBytes))
	l.lender.bytes = min(l.lender.bytes, max(bytes-l.bytes, 0)*int64(len(l.accounts)))
}

// setRoundTrip notes how long a channel's credit takes to come back as records.
func (l *ledger) setRoundTrip(channel int, d time.Duration) { l.lender.loans[channel].roundTrip = d }

// observe notes that the consumer took some time over some records.
func (l *ledger) observe(records int, took time.Duration) {
	// A sample weighs as much as the time that it covers, so one long stall counts at once.
	weight := min(max(float64(took)/float64(gateWork), 0.05), 1)
	if l.perRecord == 0 {
		weight = 1
	}
	l.perRecord += weight * (float64(max(took, 1))/float64(records) - l.perRecord)
}

// consume notes that a batch is done with, and returns a new grant if one is due.
func (l *ledger) consume(channel int, cost amount, now time.Time) (grant, bool) {
	l.lender.carry(channel, cost, now)
	a := &l.accounts[channel]
	a.consumed, l.records = a.consumed.plus(cost), l.records+cost.records
	if !a.consumed.reaches(a.renewAt) {
		return grant{}, false
	}
	share := float64(a.consumed.records-a.ownAtRenewal) / float64(max(l.records-a.allAtRenewal, 1))
	a.ownAtRenewal, a.allAtRenewal = a.consumed.records, l.records
	wanted := max(float64(l.work)/l.perRecord, min(share*float64(gateWork)/l.perRecord, spreadRecords))
	// The window shrinks at once, but only doubles.
	a.window = max(int64(min(wanted, float64(2*a.window), float64(l.bytes))), 1)
	step := max(a.window/batchesPerWindow, 1)
	a.renewAt = a.consumed.plus(amount{step, l.bytes / batchesPerWindow})
	// However few bytes a window has, it holds two batches of records like the last.
	fitting := max(l.bytes/2*cost.records/max(cost.bytes-batchOverhead, 1), 1)
	a.batch = int(min(step, fitting, maxBatchRecords))
	return l.grant(channel), true
}

// reclaim looks at a channel whose queue is empty, and returns a lower grant if it has no more use for its loan.
func (l *ledger) reclaim(channel int, now time.Time) (grant, bool) {
	if !l.lender.reclaim(channel, now) {
		return grant{}, false
	}
	return l.grant(channel), true
}

func (l *ledger) grant(channel int) grant {
	a := &l.accounts[channel]
	return grant{limit: a.consumed.plus(amount{a.window, l.bytes}).plus(l.lender.lend(channel, l.perRecord, int64(a.batch))), batch: a.batch}
}
