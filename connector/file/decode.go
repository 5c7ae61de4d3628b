package file

import (
	"bytes"
	"errors"
	"io"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/stream"
)

// Decode implements [stream.Decoder]. The bytes are a whole file, with its header if the format has one.
func (r *reader[T]) Decode(raw []byte, emit func(T), reject func(stream.Reject)) error {
	if r.openTable != nil {
		return r.decodeTable(raw, emit, reject)
	}
	d, err := r.newDecoder(r.formatOptions)
	if err != nil {
		return err
	}
	t, err := openText(func(int64) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(raw)), nil }, r.encoding)
	if err != nil {
		return err
	}
	defer t.Close()
	c := chunk{rest: format.NoMore}
	c.text, err = io.ReadAll(t)
	if err != nil {
		return err
	}
	for c.more() {
		var record T
		piece, err := d.Decode(&c, &record)
		text := c.text[c.next:][:piece.Bytes]
		c.next += piece.Bytes
		err = explained(err)
		switch {
		case err == nil && piece.IsRecord:
			emit(record)
		case err == nil:
		case endsFile(err):
			return err
		default:
			reject(stream.Reject{Reason: err.Error(), Data: rejectedText(text)})
		}
	}
	return explained(d.End())
}

// endsFile reports whether a decoder's error is more than a reason to reject one record.
func endsFile(err error) bool {
	return errors.As(err, new(unreadableError)) || !stream.BlamesRecord(err)
}

// rejectedText returns the part of a piece that goes into its reject.
func rejectedText(piece []byte) []byte {
	return bytes.TrimPrefix(withoutLineEnd(piece), []byte(byteOrderMark))
}
