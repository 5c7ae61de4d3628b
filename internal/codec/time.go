package codec

import (
	"encoding/binary"
	"fmt"
	"time"
)

// yearOneToUnix is the number of seconds from the zero time to 1970.
const yearOneToUnix = 62135596800

const (
	zoneUTC   = iota
	zoneFixed // an offset follows
	zoneLocal // an offset follows, which the writer had from time.Local
)

func appendTime(dst []byte, t time.Time) []byte {
	dst = binary.AppendVarint(dst, t.Unix()+yearOneToUnix)
	dst = binary.AppendUvarint(dst, uint64(t.Nanosecond()))
	switch t.Location() {
	case time.UTC:
		return append(dst, zoneUTC)
	case time.Local:
		dst = append(dst, zoneLocal)
	default:
		dst = append(dst, zoneFixed)
	}
	_, offset := t.Zone()
	return binary.AppendVarint(dst, int64(offset))
}

func (r *reader) time() time.Time {
	seconds, nanos, zone := r.varint(), r.uvarint(), r.upTo(zoneLocal)
	if nanos >= 1e9 {
		r.fail(fmt.Errorf("a time has %d nanoseconds", nanos))
		return time.Time{}
	}
	t := time.Unix(seconds-yearOneToUnix, int64(nanos))
	if zone == zoneUTC {
		return t.UTC()
	}
	offset := int(r.varint())
	if zone == zoneLocal {
		if _, here := t.Zone(); here == offset {
			return t
		}
	}
	return t.In(time.FixedZone("", offset))
}
