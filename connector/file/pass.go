package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/zeebo/xxh3"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/stream"
)

const (
	maxBatch = 4096
	// shownBytes is how much of a line that is too long goes into its reject.
	shownBytes = 1 << 10
)

var (
	errTooLong = fmt.Errorf("the line is longer than %d MiB", MaxLineBytes>>20)
	errNotText = errors.New("the line is not UTF-8 text, or holds a NUL byte: save the file as UTF-8, or name its encoding with file.Encoding")
)

// pass is one reading of a split.
type pass[T any] struct {
	*reader[T]
	name    string // of the split
	out     *stream.Output[T, Position]
	open    opener
	decoder decoder[T]
	// at is the end of a line that left no record open. All before it has been emitted.
	at Position
	// mayGrow says that the file's end may be only where its writer has stalled.
	mayGrow bool
	sum     runningSum

	chunk   chunk
	lines   int64
	midLine bool
	records []T
	ends    []mark // of the records
}

// mark is a place in the current chunk.
type mark struct {
	index int
	lines int64
}

// read emits the split's records from its saved position on.
func (p *pass[T]) read(ctx context.Context) (err error) {
	if p.openTable != nil {
		return p.withTable(ctx, p.at.file(), func(table Table[T]) error { return p.readTable(ctx, table) })
	}
	p.decoder, err = p.newDecoder(p.formatOptions)
	if err != nil {
		return err
	}
	p.decoder.Resume(p.at.Decimal)
	p.lines, p.midLine, p.records, p.ends = p.at.Lines, p.at.MidLine, nil, nil
	t, err := openText(p.open, p.encoding)
	if err != nil {
		return err
	}
	defer t.Close()
	p.openFiles.Add(1)
	defer p.openFiles.Add(-1)
	until := p.at.Until
	switch {
	case t.packed && p.mode == follow:
		return unreadableError{errors.New("a compressed file cannot be followed: use Watch, or a glob that leaves it out")}
	case !t.direct && p.at.From > 0 && p.at.Offset > p.at.From:
		return fmt.Errorf("%w, or is now read in another encoding", errMismatch)
	case !t.direct && p.at.From > 0:
		return nil // it cannot be entered in the middle, so its first split reads it all
	case !t.direct:
		until = wholeFile
	}
	s, err := t.scanFrom(p.at)
	if err == nil {
		s.fills = p.mode != follow
		if spare := p.spare.Swap(nil); spare != nil {
			s.buffer = append((*spare)[:0], s.buffer...)
		}
		err = p.verify(ctx)
	}
	p.sum.start(p.at)
	if err == nil && p.at.Offset > 0 && !p.decoder.HasHeader() {
		err = p.prime()
	}
	for err == nil && s.offset < until {
		// An archive that can be read to its end is whole.
		err = p.readNext(ctx, s, until, p.mayGrow && !t.packed)
	}
	if (err == nil || err == io.EOF) && cap(s.buffer) <= maxKeptBytes {
		p.spare.Store(new(s.buffer))
	}
	if err == io.EOF {
		return p.end()
	}
	return err
}

// readNext reads the next chunk. If the file may grow, it stops with errUnfinished at a record that has no end.
func (p *pass[T]) readNext(ctx context.Context, s *scanner, until int64, mayGrow bool) (err error) {
	limit := MaxLineBytes
	if p.midLine {
		limit = 0
	}
	c := &p.chunk
	*c, err = s.scan(limit)
	if errors.Is(err, errCannotExtend) {
		return unreadableError{fmt.Errorf("the row at line %d is longer than %d MiB: look there for a quote that is never closed", p.lines+1, MaxLineBytes>>20)}
	} else if err != nil {
		return err
	}
	scanned, atEnd := len(c.text), c.rest == format.NoMore
	if mayGrow && atEnd {
		c.text, c.rest = c.text[:max(lastLineEnd(c.text)+1, c.next)], format.MoreLater
	}
	if err := p.readChunk(ctx, until); err != nil {
		return err
	}
	if c.next < scanned && c.offset() < until {
		s.giveBack(c)
		if atEnd {
			return errUnfinished
		}
	}
	p.sum.pass(c)
	s.fit(p.at.Offset-p.at.From, p.lines, p.openFiles.Load())
	return nil
}

// prime shows the decoder the start of the file again, for its header.
func (p *pass[T]) prime() error {
	t, err := openText(p.open, p.encoding)
	if err != nil {
		return err
	}
	defer t.Close()
	for s := (scanner{r: t}); !p.decoder.HasHeader() && s.offset < p.at.Offset; {
		c, err := s.scan(MaxLineBytes)
		if err != nil {
			return err
		}
		for c.more() && !p.decoder.HasHeader() && c.offset() < p.at.Offset {
			piece, err := p.decoder.Decode(&c, new(T))
			if err != nil {
				return explained(err)
			}
			if piece.Bytes == 0 {
				s.giveBack(&c)
			}
			c.next += piece.Bytes
		}
	}
	return nil
}

// batchSize returns how many records are emitted at once, at most.
func (p *pass[T]) batchSize() int {
	if p.limiter == nil {
		return maxBatch
	}
	return min(max(p.limiter.Burst()/8, 1), maxBatch)
}

// readChunk reads the chunk's records, until one needs more of the file.
func (p *pass[T]) readChunk(ctx context.Context, until int64) (err error) {
	c, batch := &p.chunk, p.batchSize()
	first := c.next
	if c.more() && (p.midLine || c.cut) {
		err = p.passOver(ctx)
	}
	for enough := true; err == nil && enough && c.more() && c.offset() < until; {
		enough, err = p.readPiece(ctx)
		// A split's first record goes alone, since it may be all that the subtask wants for now.
		if err == nil && (len(p.records) >= batch || len(p.records) > 0 && p.at.Offset == p.at.From) {
			err = p.emit(ctx)
		}
	}
	if err == nil {
		err = p.emit(ctx)
	}
	if err == nil && c.next > first {
		p.at = p.positionAt(mark{c.next, p.lines})
	}
	return err
}

// passOver passes over a line that is too long, a piece at a time, or over the rest of one that belongs to the range before.
func (p *pass[T]) passOver(ctx context.Context) error {
	c, number, isStart := &p.chunk, p.lines+1, !p.midLine
	start, _, next := c.line()
	c.next, p.midLine = next, c.cut
	if !c.cut {
		p.lines++
	}
	if isStart {
		return p.rejectLine(ctx, number, c.text[start:start+shownBytes], errTooLong)
	}
	return nil
}

// readPiece reads a record, a reject or a line that is neither. It reports false if the chunk does not have enough for that.
func (p *pass[T]) readPiece(ctx context.Context) (enough bool, _ error) {
	var zero T
	c, n := &p.chunk, len(p.records)
	p.records = append(p.records, zero)
	piece, err := p.decoder.Decode(c, &p.records[n])
	text, number := c.text[c.next:c.next+piece.Bytes], p.lines+1
	c.next, p.lines = c.next+piece.Bytes, p.lines+int64(piece.Lines)
	if len(text) > MaxLineBytes && len(withoutLineEnd(text)) > MaxLineBytes {
		text, err = text[:shownBytes], errTooLong
	}
	if err == nil && piece.IsRecord {
		p.ends = append(p.ends, mark{c.next, p.lines})
		return true, nil
	}
	p.records = p.records[:n]
	if err == nil {
		return piece.Bytes > 0, nil
	}
	err = explained(err)
	if endsFile(err) {
		// The records before the fault are good, and stay so if the user skips the rest of the file.
		return true, cmp.Or(p.emit(ctx), err)
	}
	return true, p.rejectLine(ctx, number, rejectedText(text), err)
}

func withoutLineEnd(text []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("\n")), []byte("\r"))
}

// explained puts a format's error in the terms of a file.
func explained(err error) error {
	_, unreadable := errors.AsType[format.UnreadableError](err)
	if errors.Is(err, format.ErrNotText) {
		err = errNotText
	}
	if unreadable {
		return unreadableError{err}
	}
	return err
}

// end says what is wrong, if anything, with the file ending here.
func (p *pass[T]) end() error {
	err := p.decoder.End()
	if err != nil && p.mayGrow {
		return errUnfinished
	}
	return explained(err)
}

func (p *pass[T]) positionAt(m mark) Position {
	at, text := p.at, p.chunk.text[:m.index]
	at.Offset, at.Lines, at.MidLine, at.Returned = p.chunk.base+int64(m.index), m.lines, p.chunk.cut, false
	at.Tail = xxh3.Hash(text[max(len(text)-tailBytes, 0):])
	at.Sum, at.Summed, at.Done = p.sum.upTo(&p.chunk, m.index), p.at.Summed+at.Offset-p.at.Offset, false
	at.Decimal = p.decoder.Mark()
	return at
}

func (p *pass[T]) emit(ctx context.Context) error {
	return p.emitWith(ctx, func(i int) Position { return p.positionAt(p.ends[i]) })
}

// emitWith emits the records that wait. after gives the position that follows each.
func (p *pass[T]) emitWith(ctx context.Context, after func(i int) Position) error {
	n := len(p.records)
	if n == 0 {
		return nil
	}
	if p.limiter != nil {
		if err := p.limiter.WaitN(ctx, n); err != nil {
			return err
		}
	}
	err := p.out.EmitAll(p.records, after)
	p.at = after(n - 1)
	p.records, p.ends = p.records[:0], p.ends[:0]
	return err
}

// rejectLine gives up the record that starts in the line of that number, and ends with the line just read.
func (p *pass[T]) rejectLine(ctx context.Context, number int64, data []byte, reason error) error {
	if err := p.emit(ctx); err != nil {
		return err
	}
	where, err := p.locate(ctx, p.name, p.at, number)
	if err != nil {
		return err
	}
	p.at = p.positionAt(mark{p.chunk.next, p.lines})
	return p.reject(stream.Reject{Position: where, Reason: reason.Error(), Data: bytes.Clone(data)})
}
