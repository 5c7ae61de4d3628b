package postgres

import (
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

const maxDimensions = 6

func isList(t reflect.Type) bool { return t.Kind() == reflect.Slice || t.Kind() == reflect.Array }

// arrayEncoderOf encodes nested slices as an array. It has as many dimensions as
// it takes to reach a type that fits the elements, so [][]byte has one for bytea[].
func arrayEncoderOf(types *pgtype.Map, t reflect.Type, c catalog.Column) encoder {
	element := catalog.Column{Type: c.ElementType, Textual: c.Textual}
	for dimensions := 1; dimensions <= maxDimensions && isList(t); dimensions++ {
		t = t.Elem()
		if encode := encoderOf(types, t, element); encode != nil {
			return arrayEncoder{c.DeclaredElementType, dimensions, encode}.encode
		}
	}
	return nil
}

type arrayEncoder struct {
	elementType uint32
	dimensions  int
	element     encoder
}

func (a arrayEncoder) encode(dst []byte, v reflect.Value) ([]byte, error) {
	if v.Kind() == reflect.Slice && v.IsNil() {
		return nil, nil
	}
	var lengths [maxDimensions]int
	for i, first := 0, v; i < a.dimensions && first.Len() > 0; i, first = i+1, first.Index(0) {
		lengths[i] = first.Len()
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(a.dimensions))
	dst = binary.BigEndian.AppendUint32(dst, 0) // The server works out for itself whether there are NULLs.
	dst = binary.BigEndian.AppendUint32(dst, a.elementType)
	for _, length := range lengths[:a.dimensions] {
		dst = binary.BigEndian.AppendUint32(dst, uint32(length))
		dst = binary.BigEndian.AppendUint32(dst, 1) // the first index
	}
	return a.appendElements(dst, v, lengths[:a.dimensions])
}

func (a arrayEncoder) appendElements(dst []byte, v reflect.Value, lengths []int) (_ []byte, err error) {
	if v.Len() != lengths[0] {
		return nil, fmt.Errorf("the rows of an array must be equally long, and these have %d and %d elements", lengths[0], v.Len())
	}
	for i := 0; i < v.Len() && err == nil; i++ {
		if len(lengths) > 1 {
			dst, err = a.appendElements(dst, v.Index(i), lengths[1:])
		} else {
			dst, err = appendWithLength(dst, a.element, v.Index(i))
		}
	}
	return dst, err
}
