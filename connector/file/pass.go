package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/zeebo/xxh3"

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
	last    mark   // of the last line that left no record open
	// The lines so far of a record that has several.
	held      []byte
	heldLines int64
	notText   bool
}

// mark is a place in the current chunk.
type mark struct {
	index int
	lines int64
}

// read emits the split's records from its saved position on.
func (p *pass[T]) read(ctx context.Context) error {
	p.decoder, p.held, p.heldLines, p.notText = p.newDecoder(), nil, 0, false
	p.lines, p.midLine, p.records, p.ends = p.at.Lines, p.at.MidLine, nil, nil
	t, err := openText(p.open, p.encoding)
	if err != nil {
		return err
	}
	defer t.Close()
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
		err = p.verify(ctx)
	}
	p.sum.start(p.at)
	if err == nil && p.at.Offset > 0 && !p.decoder.primed() {
		err = p.prime()
	}
	for err == nil && s.offset < until {
		limit := MaxLineBytes
		if p.midLine {
			limit = 0
		}
		var c chunk
		if c, err = s.scan(limit); err == nil {
			// An archive that can be read to its end is whole.
			err = p.readWholeLines(ctx, c, until, p.mayGrow && !t.packed)
		} else if err == io.EOF {
			return p.end(ctx)
		}
	}
	return err
}

// readWholeLines reads a chunk. If the file may grow, it stops with errUnfinished at a line that has no end.
func (p *pass[T]) readWholeLines(ctx context.Context, c chunk, until int64, mayGrow bool) error {
	var unfinished error
	if mayGrow {
		if end := max(strings.LastIndexAny(c.text, "\r\n")+1, c.next); end < len(c.text) {
			c.text, c.cut, unfinished = c.text[:end], false, errUnfinished
		}
	}
	p.chunk = c
	if err := p.readChunk(ctx, until); err != nil {
		return err
	}
	p.sum.pass(&p.chunk)
	return unfinished
}

// prime shows the decoder the start of the file again, for its header.
func (p *pass[T]) prime() error {
	t, err := openText(p.open, p.encoding)
	if err != nil {
		return err
	}
	defer t.Close()
	for s := (scanner{r: t}); !p.decoder.primed() && s.offset < p.at.Offset; {
		c, err := s.scan(MaxLineBytes)
		for err == nil && c.more() && !p.decoder.primed() && c.offset() < p.at.Offset {
			_, err = p.decoder.decode(c.line(), new(T))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass[T]) readChunk(ctx context.Context, until int64) (err error) {
	c, batch := &p.chunk, maxBatch
	if p.limiter != nil {
		batch = min(max(p.limiter.Burst()/8, 1), maxBatch)
	}
	p.last = mark{}
	// A split's first record goes alone, since it may be all that the subtask wants for now.
	for err == nil && c.more() && c.offset() < until {
		if err = p.readLine(ctx, c.line()); err == nil && (len(p.records) >= batch || len(p.records) > 0 && p.at.Offset == p.at.From) {
			err = p.emit(ctx)
		}
	}
	// The records before a fault are good, and stay so if the user skips the rest of the file.
	if err == nil || errors.As(err, new(unreadableError)) {
		err = cmp.Or(p.emit(ctx), err)
	}
	if err == nil && p.last.index > 0 {
		p.at = p.positionAt(p.last)
	}
	return err
}

func (p *pass[T]) readLine(ctx context.Context, line string) (err error) {
	c, number, passOver := &p.chunk, p.lines+1, p.midLine
	if p.midLine = c.cut; !c.cut {
		p.lines++
	}
	switch tooLong := c.cut || len(p.held)+len(line) > MaxLineBytes; {
	case passOver:
	case tooLong && p.heldLines > 0:
		return unreadableError{fmt.Errorf("the row at line %d is longer than %d MiB: look there for a quote that is never closed", number-p.heldLines, MaxLineBytes>>20)}
	case tooLong:
		err = p.reject(ctx, number, line[:shownBytes], errTooLong)
	default:
		err = p.decodeLine(ctx, number, line)
	}
	if p.heldLines == 0 {
		p.last = mark{c.next, p.lines}
	}
	return err
}

func (p *pass[T]) decodeLine(ctx context.Context, number int64, line string) error {
	var zero T
	n := len(p.records)
	p.records = append(p.records, zero)
	result, err := p.decoder.decode(line, &p.records[n])
	if err != nil && errors.As(err, new(unreadableError)) {
		p.records = p.records[:n]
		return err
	}
	if p.notText = p.notText || !p.chunk.clean && !isText(line); p.notText && result != partOfRecord {
		err = errNotText
	}
	if err == nil && result == endOfRecord {
		p.ends = append(p.ends, mark{p.chunk.next, p.lines})
	} else {
		p.records = p.records[:n]
	}
	if result == partOfRecord {
		p.held = append(append(p.held, line...), '\n')
		p.heldLines++
		return nil
	}
	if err != nil {
		err = p.reject(ctx, number-p.heldLines, string(p.held)+line, err)
	}
	p.held, p.heldLines, p.notText = nil, 0, false
	return err
}

// end deals with what the decoder still has at the end of the file.
func (p *pass[T]) end(ctx context.Context) error {
	err := p.decoder.end()
	if err != nil && p.mayGrow {
		return errUnfinished
	}
	if err == nil || errors.As(err, new(unreadableError)) {
		return err
	}
	return p.reject(ctx, p.lines+1-p.heldLines, strings.TrimSuffix(string(p.held), "\n"), err)
}

func (p *pass[T]) positionAt(m mark) Position {
	at, text := p.at, p.chunk.text[:m.index]
	at.Offset, at.Lines, at.MidLine, at.Returned = p.chunk.base+int64(m.index), m.lines, p.chunk.cut, false
	at.Tail = xxh3.HashString(text[max(len(text)-tailBytes, 0):])
	at.Sum, at.Summed, at.Done = p.sum.upTo(&p.chunk, m.index), p.at.Summed+at.Offset-p.at.Offset, false
	return at
}

func (p *pass[T]) emit(ctx context.Context) error {
	n := len(p.records)
	if n == 0 {
		return nil
	}
	if p.limiter != nil {
		if err := p.limiter.WaitN(ctx, n); err != nil {
			return err
		}
	}
	err := p.out.EmitAll(p.records, func(i int) Position { return p.positionAt(p.ends[i]) })
	p.at = p.positionAt(p.ends[n-1])
	p.records, p.ends = p.records[:0], p.ends[:0]
	return err
}

// reject gives up the record that ends with the line just read.
func (p *pass[T]) reject(ctx context.Context, number int64, data string, reason error) error {
	if err := p.emit(ctx); err != nil {
		return err
	}
	where, err := p.locate(ctx, p.name, p.at, number)
	if err != nil {
		return err
	}
	p.at = p.positionAt(mark{p.chunk.next, p.lines})
	return p.out.Reject(stream.Reject{Position: where, Reason: reason.Error(), Data: []byte(data)}, p.at)
}
