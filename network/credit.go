package network

import "time"

const (
	// A gate holds about gateWork of its consumer's time, shared among its
	// channels, which bounds how long a barrier waits behind records.
	gateWork       = 100 * time.Millisecond
	minChannelWork = 10 * time.Millisecond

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
type ledger struct {
	work      time.Duration // what one channel should hold
	bytes     int64
	perRecord float64 // the consumer's recent nanoseconds a record
	accounts  []account
}

type account struct {
	consumed amount
	renewAt  amount
	window   int64 // records
}

func newLedger(channels int) ledger {
	l := ledger{
		work:     max(gateWork/time.Duration(channels), minChannelWork),
		bytes:    min(max(gateBytes/int64(channels), minChannelBytes), maxChannelBytes),
		accounts: make([]account, channels),
	}
	for i := range l.accounts {
		l.accounts[i] = account{renewAt: firstGrant.limit, window: firstGrant.limit.records}
	}
	return l
}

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
func (l *ledger) consume(channel int, cost amount) (grant, bool) {
	a := &l.accounts[channel]
	a.consumed = a.consumed.plus(cost)
	if !a.consumed.reaches(a.renewAt) {
		return grant{}, false
	}
	// The window shrinks at once, but only doubles.
	a.window = max(int64(min(float64(l.work)/l.perRecord, float64(2*a.window), float64(l.bytes))), 1)
	step := max(a.window/batchesPerWindow, 1)
	a.renewAt = a.consumed.plus(amount{step, l.bytes / batchesPerWindow})
	// However few bytes a window has, it holds two batches of records like the last.
	fitting := max(l.bytes/2*cost.records/max(cost.bytes-batchOverhead, 1), 1)
	return grant{limit: a.consumed.plus(amount{a.window, l.bytes}), batch: int(min(step, fitting, maxBatchRecords))}, true
}
