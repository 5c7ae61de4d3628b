// Package checksum reduces a row to a number, cheaply enough not to show in a benchmark.
// A query's answer is the count of its rows and the sum of those numbers, so their order does not matter.
//
// In bench/flink/nexmark, Checksum.java computes the same.
package checksum

import (
	"encoding/binary"
	"math/bits"

	"github.com/weirstream/weir/bench/nexmark/events"
)

// Digest stands for some columns, in order.
type Digest uint64

// Row is the digest of no columns, from which the others are made.
const Row Digest = 0

// Int adds a column that is a number.
func (d Digest) Int(n int64) Digest {
	return Digest(bits.RotateLeft64((uint64(d)+uint64(n)+1)*0x9E3779B97F4A7C15, 29))
}

// Ints adds several columns that are numbers.
func (d Digest) Ints(all ...int64) Digest {
	for _, n := range all {
		d = d.Int(n)
	}
	return d
}

// Time adds a column that is a time.
func (d Digest) Time(t events.Millis) Digest { return d.Int(int64(t)) }

// Text adds a column that is text, of which the length and the last eight bytes count.
func (d Digest) Text(s string) Digest {
	var tail uint64
	if len(s) >= 8 {
		tail = binary.LittleEndian.Uint64([]byte(s[len(s)-8:]))
	} else {
		for i := range len(s) {
			tail |= uint64(s[i]) << (8 * i)
		}
	}
	return d.Int(int64(tail) + int64(len(s)))
}

// Auction adds all columns of an auction but its id.
func (d Digest) Auction(a *events.Auction) Digest {
	return d.Text(a.Item).Text(a.Description).Int(a.InitialBid).Int(a.Reserve).Time(a.Time).Time(a.Expires).
		Int(a.Seller).Int(a.Category).Text(a.Extra)
}

// Bid adds all columns of a bid.
func (d Digest) Bid(b *events.Bid) Digest {
	return d.Int(b.Auction).Int(b.Bidder).Int(b.Price).Text(b.Channel).Text(b.URL).Time(b.Time).Text(b.Extra)
}
