package codec

import (
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// yearOneToUnix is the number of seconds from the zero time to 1970.
const yearOneToUnix = 62135596800

const (
	zoneUTC   = iota
	zoneLocal // an offset follows, which the writer had from time.Local
	zoneFixed // an offset and a name follow
	zoneRules // an offset follows, and a name in the time zone database
)

func appendTime(dst []byte, t time.Time) []byte {
	dst = binary.AppendVarint(dst, t.Unix()+yearOneToUnix)
	dst = binary.AppendUvarint(dst, uint64(t.Nanosecond()))
	location := t.Location()
	if location == time.UTC {
		return append(dst, zoneUTC)
	}
	_, offset := t.Zone()
	if location == time.Local {
		return binary.AppendVarint(append(dst, zoneLocal), int64(offset))
	}
	zone := byte(zoneRules)
	if start, end := t.ZoneBounds(); start.IsZero() && end.IsZero() {
		zone = zoneFixed
	}
	return appendString(binary.AppendVarint(append(dst, zone), int64(offset)), location.String())
}

// time keeps the instant and the offset always, and the zone's rules if this machine agrees with the writer on them.
func (r *reader) time() time.Time {
	seconds, nanos, zone := r.varint(), r.uvarint(), r.upTo(zoneRules)
	if nanos >= 1e9 {
		r.fail(fmt.Errorf("a time has %d nanoseconds", nanos))
		return time.Time{}
	}
	t := time.Unix(seconds-yearOneToUnix, int64(nanos))
	if zone == zoneUTC {
		return t.UTC()
	}
	offset, name := int(r.int(kindInt32)), ""
	if zone != zoneLocal {
		name = string(r.counted())
	}
	if zone == zoneRules {
		t = t.In(zones.load(name))
	}
	if _, here := t.Zone(); zone != zoneFixed && here == offset {
		return t
	}
	return t.In(time.FixedZone(name, offset))
}

// The time zone database has some 600 names, of at most 40 bytes.
const (
	maxZones        = 4096
	maxZoneNameSize = 64
)

// zoneCache spares each decoded time a search of the file system.
type zoneCache struct {
	byName sync.Map // from string to *time.Location
	size   atomic.Int64
}

var zones zoneCache

// load returns UTC for a zone that this machine does not know.
func (c *zoneCache) load(name string) *time.Location {
	if location, ok := c.byName.Load(name); ok {
		return location.(*time.Location)
	}
	if len(name) > maxZoneNameSize || c.size.Load() >= maxZones {
		return time.UTC
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		location = time.UTC
	}
	if _, known := c.byName.LoadOrStore(name, location); !known {
		c.size.Add(1)
	}
	return location
}
