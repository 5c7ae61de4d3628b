package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/state/entries"
)

const (
	// maxLineBytes limits a line of JSON or a row of CSV.
	maxLineBytes = 128 << 20
	readBytes    = 1 << 20
)

// ImportOptions say how to read a file of entries.
type ImportOptions struct {
	// State is as in [Target]. CSV needs a single state. Lines of JSON must be of these states.
	State string
	// Replace empties the states that State or a line names, so that they hold only the file's entries.
	Replace bool
	// KeyColumn and ValueColumn name the columns of CSV, if they are not "key" and "value".
	KeyColumn, ValueColumn string
	CSV                    []format.Option
}

// Import puts the entries of a file: lines as [Reader.Dump] writes them, or CSV with a header. The lines of a list
// replace that whole list. An error gives the line.
func (d *Draft) Import(ctx context.Context, file io.Reader, options ImportOptions) error {
	views, err := d.reader.views(options.State)
	if err != nil {
		return err
	}
	if options.State != "" {
		for _, v := range views {
			d.patchOf(v)
		}
	}
	text := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), readBytes)
	start, err := text.Peek(4 << 10)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, readBytes), maxLineBytes)
	start = bytes.TrimSpace(start)
	if len(start) == 0 || start[0] == '{' || start[0] == '[' {
		err = d.importJSON(ctx, scanner, options.State)
	} else {
		err = d.importCSV(ctx, scanner, options)
	}
	if err == nil && options.Replace && d.puts == 0 {
		return errors.New("the file has no entries, as after a failed export, so --replace would only empty the state: to do that, upgrade with --drop-state")
	}
	for _, p := range d.patches {
		p.stored.Empties = options.Replace
	}
	return err
}

func (d *Draft) importJSON(ctx context.Context, lines *bufio.Scanner, selector string) error {
	decode, err := format.JSON[Entry]().NewDecoder()
	if err != nil {
		return err
	}
	var e Entry
	line := int64(1)
	for ; lines.Scan(); line++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		e = Entry{Address: Address{Key: e.Key[:0], MapKey: e.MapKey[:0]}, Value: e.Value[:0]}
		err := decode(lines.Bytes(), &e)
		if err == nil {
			err = d.putLine(ctx, &e, selector, line)
		}
		if err != nil {
			return atLine(line, err)
		}
	}
	return atLine(line, lines.Err())
}

func (d *Draft) putLine(ctx context.Context, e *Entry, selector string, line int64) error {
	p, err := d.patchNamed(cmp.Or(e.State, selector))
	if err != nil {
		return err
	}
	if selector != "" && selector != p.name && selector != p.operator.Id {
		return fmt.Errorf("it is of the state %s, and only %s is to be imported", p.name, selector)
	}
	return p.blame(d.put(ctx, p, e, line))
}

// atLine puts a line's number before an error, if there is one.
func atLine(line int64, err error) error {
	if duplicate, ok := errors.AsType[*entries.DuplicateError](err); ok {
		return duplicate // The sorter found it later, and it gives its own lines.
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d: it is over the limit of %d MiB", line, maxLineBytes>>20)
	}
	return fmt.Errorf("line %d: %w", line, err)
}
