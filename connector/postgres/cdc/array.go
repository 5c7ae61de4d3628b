package cdc

import (
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

// arrayDecoderOf reads an array into a slice, with one level of slices for each dimension. It returns nil if the elements do not fit.
func arrayDecoderOf(t reflect.Type, c catalog.Column) decoder {
	// An array of boxes is the only one whose elements are not parted by commas.
	if t.Kind() != reflect.Slice || c.ElementType == pgtype.BoxOID {
		return nil
	}
	element := catalog.Column{Type: c.ElementType, Textual: c.Textual}
	depth, leaf := 1, t.Elem()
	for decoderOf(leaf, element) == nil && leaf.Kind() == reflect.Slice {
		depth, leaf = depth+1, leaf.Elem()
	}
	decodeElement := decoderOf(leaf, element)
	if decodeElement == nil {
		return nil
	}
	types := pgtype.NewMap()
	return func(text []byte, v reflect.Value) error {
		var array pgtype.Array[pgtype.Text]
		if err := types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, text, &array); err != nil {
			return err
		}
		if len(array.Elements) == 0 {
			v.Set(reflect.MakeSlice(t, 0, 0))
			return nil
		}
		if len(array.Dims) != depth {
			return fmt.Errorf("the array has %d dimensions, and the field %d", len(array.Dims), depth)
		}
		return fill(v, array.Dims, array.Elements, decodeElement)
	}
}

func fill(v reflect.Value, dimensions []pgtype.ArrayDimension, elements []pgtype.Text, decode decoder) error {
	if len(dimensions) == 0 {
		if !elements[0].Valid {
			return decode(nil, v)
		}
		return decode([]byte(elements[0].String), v)
	}
	length := int(dimensions[0].Length)
	v.Set(reflect.MakeSlice(v.Type(), length, length))
	each := len(elements) / length
	for i := range length {
		if err := fill(v.Index(i), dimensions[1:], elements[i*each:][:each], decode); err != nil {
			return err
		}
	}
	return nil
}
