package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	pq "github.com/parquet-go/parquet-go"
	schema "github.com/parquet-go/parquet-go/format"
)

// order is how Parquet sorts the values of a column. Readers pass over row groups by their least and greatest values.
type order int

const (
	unordered order = iota
	signedOrder
	unsignedOrder
	floatOrder
	bytesOrder
	// decimalOrder is that of signed numbers of one length, with the highest byte first.
	decimalOrder
)

// maxBoundBytes keeps long values out of the footer.
const maxBoundBytes = 256

func orderOf(column pq.Type) order {
	integer, isInteger := annotation[*schema.IntType](column)
	switch {
	case column.Kind() == pq.Boolean:
		return unordered
	case column.Kind() == pq.Float || column.Kind() == pq.Double:
		return floatOrder
	case isBinary(column) && is[*schema.DecimalType](column):
		return decimalOrder
	case isBinary(column):
		return bytesOrder
	case isInteger && !integer.IsSigned:
		return unsignedOrder
	}
	return signedOrder
}

// load returns a number of 4 or 8 bytes, in the highest bits.
func load(value []byte) uint64 {
	if len(value) == 8 {
		return binary.LittleEndian.Uint64(value)
	}
	return uint64(binary.LittleEndian.Uint32(value)) << 32
}

// masks returns the bits to flip in any number, and those to flip too in a negative one, so that numbers sort as unsigned.
func (o order) masks() (always, ifNegative uint64) {
	const sign = 1 << 63
	switch o {
	case signedOrder:
		return sign, 0
	case floatOrder:
		return sign, sign - 1
	default:
		return 0, 0
	}
}

func rank(bits, always, ifNegative uint64) uint64 {
	return bits ^ always ^ uint64(int64(bits)>>63)&ifNegative
}

func (o order) compare(a, b []byte) int {
	switch o {
	case bytesOrder:
		return bytes.Compare(a, b)
	case decimalOrder:
		return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
	default:
		always, ifNegative := o.masks()
		return cmp.Compare(rank(load(a), always, ifNegative), rank(load(b), always, ifNegative))
	}
}

func (o order) least(values ...[]byte) []byte    { return slices.MinFunc(values, o.compare) }
func (o order) greatest(values ...[]byte) []byte { return slices.MaxFunc(values, o.compare) }

// bounds returns the least and the greatest of a page's values, or nothing if they are not to be stated.
func (o order) bounds(values []byte, width int) (least, greatest []byte) {
	switch {
	case o == unordered || len(values) == 0:
		return nil, nil
	case o == bytesOrder || o == decimalOrder:
		least, greatest = o.binaryBounds(values, width)
	default:
		least, greatest = o.numberBounds(values, width)
	}
	if max(len(least), len(greatest)) > maxBoundBytes || o == floatOrder && (isNaN(least) || isNaN(greatest)) {
		return nil, nil
	}
	return bytes.Clone(least), bytes.Clone(greatest)
}

func (o order) numberBounds(values []byte, width int) (least, greatest []byte) {
	low, high := uint64(math.MaxUint64), uint64(0)
	always, ifNegative := o.masks()
	for i := 0; i < len(values); i += width {
		ranked := rank(load(values[i:i+width]), always, ifNegative)
		low, high = min(low, ranked), max(high, ranked)
	}
	valueOf := func(ranked uint64) []byte {
		return binary.LittleEndian.AppendUint64(nil, rank(ranked^always, 0, ifNegative))[8-width:]
	}
	return valueOf(low), valueOf(high)
}

func (o order) binaryBounds(values []byte, width int) (least, greatest []byte) {
	for len(values) > 0 {
		start, end := 0, width
		if width == 0 {
			start, end = 4, 4+int(binary.LittleEndian.Uint32(values))
		}
		switch value := values[start:end]; {
		case least == nil:
			least, greatest = value, value
		case o == decimalOrder:
			least, greatest = o.least(least, value), o.greatest(greatest, value)
		case string(value) > string(greatest):
			greatest = value
		case string(value) < string(least):
			least = value
		}
		values = values[end:]
	}
	return least, greatest
}

func isNaN(float []byte) bool {
	if len(float) == 4 {
		return math.IsNaN(float64(math.Float32frombits(binary.LittleEndian.Uint32(float))))
	}
	return math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(float)))
}

// statisticsOf returns the statistics of a column chunk that is made of others.
func (o order) statisticsOf(chunks []schema.ColumnMetaData) (all schema.Statistics) {
	unknown := false
	for _, chunk := range chunks {
		one := chunk.Statistics
		all.NullCount += one.NullCount
		switch {
		case one.NullCount == chunk.NumValues:
		case one.MaxValue == nil:
			unknown = true
		case all.MaxValue == nil:
			all.MinValue, all.MaxValue = one.MinValue, one.MaxValue
		default:
			all.MinValue, all.MaxValue = o.least(all.MinValue, one.MinValue), o.greatest(all.MaxValue, one.MaxValue)
		}
	}
	if unknown {
		return schema.Statistics{NullCount: all.NullCount}
	}
	return all
}
