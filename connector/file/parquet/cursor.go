package parquet

import (
	"errors"
	"fmt"
	"io"
	"strings"

	pq "github.com/parquet-go/parquet-go"
)

const cursorValues = 256

// cursor goes through the values of one column in a row group. It holds one page at a time.
type cursor struct {
	column *pq.Column
	// damage is shared by the cursors of a file, and keeps the first error. A cursor that has failed gives nulls.
	damage *error
	pages  pq.Pages
	page   pq.Page
	reader pq.ValueReader
	// values[next:] are read and not yet taken.
	values []pq.Value
	next   int
	// unread counts the values that the footer promises, and no page has given yet.
	unread int64
}

func (c *cursor) open(chunk pq.ColumnChunk) {
	c.pages, c.page, c.reader, c.unread = chunk.Pages(), nil, nil, chunk.NumValues()
	c.values, c.next = make([]pq.Value, 0, cursorValues), 0
}

func (c *cursor) close() {
	pq.Release(c.page)
	_ = c.pages.Close() // It only frees memory.
}

func (c *cursor) fail(err error) {
	if *c.damage == nil {
		*c.damage = fmt.Errorf("the column %s: %w", strings.Join(c.column.Path(), "."), err)
	}
}

// more reports whether the column has another value.
func (c *cursor) more() bool { return c.next < len(c.values) || c.refill() }

func (c *cursor) refill() bool {
	c.values, c.next = c.values[:0], 0
	for len(c.values) == 0 && *c.damage == nil {
		if err := c.readValues(); err == io.EOF {
			break
		} else if err != nil {
			c.fail(err)
		}
	}
	return len(c.values) > 0
}

// readValues reads some values, or else the next page. It returns io.EOF after the last page.
func (c *cursor) readValues() (err error) {
	defer catchDamage(&err)
	if c.reader != nil {
		n, err := c.reader.ReadValues(c.values[:cursorValues])
		c.values = c.values[:n]
		if err == io.EOF || err == nil && n == 0 {
			c.reader, err = nil, nil
		}
		return err
	}
	pq.Release(c.page)
	c.page = nil
	page, err := c.pages.ReadPage()
	if err == nil {
		c.page, c.reader, c.unread = page, page.Values(), c.unread-page.NumValues()
	}
	if c.unread < 0 || err == io.EOF && c.unread > 0 {
		return errors.New("its pages do not have as many values as the footer counts")
	}
	return err
}

var errTooFewValues = errors.New("it has too few values")

// peek returns the next value, which is good until the cursor moves on.
func (c *cursor) peek() *pq.Value {
	if !c.more() {
		c.fail(errTooFewValues)
		return &pq.Value{}
	}
	return &c.values[c.next]
}

// take returns the next value, which is good until the cursor is used again.
func (c *cursor) take() *pq.Value {
	value := c.peek()
	c.next++
	return value
}

// repeatsAt reports whether the next value goes on with a list of that repetition level, or with one inside it.
func (c *cursor) repeatsAt(level int) bool {
	return c.more() && c.values[c.next].RepetitionLevel() >= level
}

// skipValue passes over all that the column has of one value at a repetition level. At level 0 that is a row.
func (c *cursor) skipValue(level int) {
	for c.take(); c.repeatsAt(level + 1); {
		c.take()
	}
}
