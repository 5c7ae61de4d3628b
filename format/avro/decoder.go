package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	"github.com/weirstream/weir/format/internal/blocks"
)

// decoder takes Avro's primitive values from a message. After a fault it gives zeros.
type decoder struct {
	fault
	message []byte
	at      int
	depth   int
	// items is how many more elements the message's arrays and maps may claim to have.
	items int64
	// copied is a copy of a small message, made for its first string. The strings of other messages come from strings.
	copied  string
	strings blocks.Strings
	// scratch holds the text of a decimal or a UUID.
	scratch []byte
}

var (
	errShort   = errors.New("the message ends in the middle of a value, so it was not written with this schema")
	errDamaged = errors.New("the bytes are no such value, so the message was not written with this schema")
)

// maxEmptyItems is how many elements that take no bytes, such as nulls, a message may have.
const maxEmptyItems = 1 << 16

func (d *decoder) start(message []byte) {
	d.message, d.at, d.items = message, 0, int64(len(message))+maxEmptyItems
}

func (d *decoder) finish() error {
	left := len(d.message) - d.at
	d.message, d.copied = nil, ""
	if d.err != nil {
		return d.take()
	}
	if left > 0 {
		return fmt.Errorf("%d bytes follow the record, so the message was not written with this schema", left)
	}
	return nil
}

func (d *decoder) long() int64 {
	var zigzag uint64
	for at, shift := d.at, uint(0); at < len(d.message); at, shift = at+1, shift+7 {
		b := d.message[at]
		if shift == 63 && b > 1 {
			d.fail(errDamaged)
			return 0
		}
		zigzag |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			d.at = at + 1
			return int64(zigzag>>1) ^ -int64(zigzag&1)
		}
	}
	d.fail(errShort)
	return 0
}

// index reads which of count choices a union or an enum has. It reports false after a fault.
func (d *decoder) index(count int) (int, bool) {
	i := d.long()
	if i < 0 || i >= int64(count) {
		d.fail(errDamaged)
	}
	return int(i), d.err == nil
}

// fixed returns the next bytes, which are the message's own.
func (d *decoder) fixed(size int64) []byte {
	if size < 0 || size > int64(len(d.message)-d.at) {
		d.fail(errShort)
		return nil
	}
	start := d.at
	d.at += int(size)
	return d.message[start:d.at:d.at]
}

func (d *decoder) bytes() []byte {
	// Most lengths take one byte, and are not negative.
	if rest := d.message[d.at:]; len(rest) > 0 && rest[0]&0x81 == 0 {
		if end := 1 + int(rest[0]>>1); end <= len(rest) {
			d.at += end
			return rest[1:end:end]
		}
	}
	return d.fixed(d.long())
}

func (d *decoder) boolean() bool {
	b := d.fixed(1)
	if len(b) == 1 && b[0] > 1 {
		d.fail(errDamaged)
	}
	return len(b) == 1 && b[0] == 1
}

func (d *decoder) bits32() uint32 {
	if b := d.fixed(4); len(b) == 4 {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (d *decoder) bits64() uint64 {
	if b := d.fixed(8); len(b) == 8 {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// block returns how many elements of an array or a map come next. It returns zero at their end, and after a fault.
func (d *decoder) block() int {
	count := d.long()
	if count < 0 {
		count = -count
		d.long() // The block's size in bytes follows a negative count.
	}
	if count < 0 || count > d.items {
		d.fail(errDamaged)
	}
	if d.err != nil {
		return 0
	}
	d.items -= count
	return int(count)
}

// elements yields once for each element of an array or a map, up to a fault.
func (d *decoder) elements() iter.Seq[struct{}] {
	return func(yield func(struct{}) bool) {
		for count := d.block(); count > 0; count = d.block() {
			for ; count > 0 && d.err == nil; count-- {
				if !yield(struct{}{}) {
					return
				}
			}
		}
	}
}

// skip passes over a value.
func (d *decoder) skip(n *node) {
	switch n.kind {
	case "boolean":
		d.boolean()
	case "int", "long", "enum":
		d.long()
	case "float":
		d.bits32()
	case "double":
		d.bits64()
	case "bytes", "string":
		d.bytes()
	case "fixed":
		d.fixed(int64(n.size))
	case "array", "map":
		for range d.elements() {
			if n.kind == "map" {
				d.bytes()
			}
			d.skip(n.element)
		}
	case "union":
		if i, ok := d.index(len(n.branches)); ok {
			d.skip(n.branches[i])
		}
	case "record":
		d.enter()
		for i := 0; i < len(n.fields) && d.err == nil; i++ {
			d.skip(n.fields[i].node)
		}
		d.depth--
	}
}

// enter goes into a record.
func (d *decoder) enter() {
	d.depth++
	if d.depth > maxDepth {
		d.fail(errTooDeep)
	}
}
