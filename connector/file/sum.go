package file

import (
	"context"
	"hash/crc32"
	"io"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// runningSum computes [Position.Sum] for places in the current chunk, without going over any text twice as long as they come in order.
type runningSum struct {
	// before is the sum of the chunks that have passed, and latest the last one that was asked for.
	before, latest sumAt
}

type sumAt struct {
	offset int64
	sum    uint32
}

func (r *runningSum) start(at Position) {
	r.before = sumAt{at.Offset, at.Sum}
	r.latest = r.before
}

// upTo returns the sum of the text before an index of the chunk.
func (r *runningSum) upTo(c *chunk, index int) uint32 {
	offset := c.base + int64(index)
	if offset < r.latest.offset {
		r.latest = r.before
	}
	r.latest.sum = crc32.Update(r.latest.sum, castagnoli, c.text[r.latest.offset-c.base:index])
	r.latest.offset = offset
	return r.latest.sum
}

// pass takes in the rest of a chunk.
func (r *runningSum) pass(c *chunk) {
	r.upTo(c, len(c.text))
	r.before = r.latest
}

// verify reads all that was read of a file once more, if the file was touched since. It returns errMismatch if that has changed.
func (p *pass[T]) verify(ctx context.Context) error {
	if !p.at.Unverified || p.at.Summed == 0 {
		p.at.Unverified = false
		return nil
	}
	t, err := openText(p.open, p.encoding)
	if err != nil {
		return err
	}
	defer t.Close()
	sum := crc32.New(castagnoli)
	err = t.skip(p.at.Offset - p.at.Summed)
	for left := p.at.Summed; left > 0 && err == nil; left -= verifyBytes {
		_, err = io.CopyN(sum, t, min(left, verifyBytes))
		if err == nil {
			err = ctx.Err()
		}
	}
	if err == io.EOF || err == nil && sum.Sum32() != p.at.Sum {
		return errMismatch
	}
	p.at.Unverified = err != nil
	return err
}

// verifyBytes is how much verify reads before it looks whether the job has stopped.
const verifyBytes = 16 << 20
