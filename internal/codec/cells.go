package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"time"
)

// A Cell is a part of a value or key that fits one cell of a table.
type Cell struct {
	// Field is empty if the cell is the whole value.
	Field string
	// Type stands in for the job's own type.
	Type reflect.Type
}

// Cells returns the one cell of a plain type, or a cell for each field of a struct whose fields are all plain.
// Numbers, booleans, strings, times, types with a text form and pointers to those are plain.
func (s *Schema) Cells() ([]Cell, error) {
	fields := []field{{Type: s.root}}
	if s.root.Kind == kindStruct {
		fields = s.root.Fields
	}
	var cells []Cell
	for _, f := range fields {
		t := f.Type.standIn()
		if t == nil {
			return nil, fmt.Errorf("a %s fits no cell", f.Type.describe())
		}
		cells = append(cells, Cell{f.Name, t})
	}
	return cells, nil
}

// A spelled cell holds the text form of a type, and a named one an enumeration's name or number.
type (
	spelled string
	named   string
)

func (s *spelled) UnmarshalText(text []byte) error { *s = spelled(text); return nil }

func (n *named) UnmarshalText(text []byte) error { *n = named(text); return nil }

// standIn returns the Go type that a cell is read as, or nil if the shape is not plain.
func (s *shape) standIn() reflect.Type {
	switch k := s.Kind; {
	case k == kindBool:
		return reflect.TypeFor[bool]()
	case len(s.Names) > 0:
		return reflect.TypeFor[named]()
	case k.signed():
		return reflect.TypeFor[int64]()
	case k.unsigned():
		return reflect.TypeFor[uint64]()
	case k == kindFloat32 || k == kindFloat64:
		return reflect.TypeFor[float64]()
	case k == kindString:
		return reflect.TypeFor[string]()
	case k == kindTime:
		return reflect.TypeFor[time.Time]()
	case s.uuidSized(), k == kindBinary && s.textForm() != nil:
		return reflect.TypeFor[spelled]()
	case k == kindPointer && s.Elem.Kind != kindPointer && s.Elem.standIn() != nil:
		return reflect.PointerTo(s.Elem.standIn())
	}
	return nil
}

// AppendCellsJSON appends, as JSON for [Schema.ParseJSON] or [Schema.ParseKeyJSON], the value whose cells are the
// fields of row from first on.
func AppendCellsJSON(dst []byte, cells []Cell, row reflect.Value, first int) []byte {
	if len(cells) == 1 && cells[0].Field == "" {
		return appendCellJSON(dst, row.Field(first))
	}
	dst = append(dst, '{')
	for i, cell := range cells {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendCellJSON(append(renderString(dst, cell.Field), ':'), row.Field(first+i))
	}
	return append(dst, '}')
}

func appendCellJSON(dst []byte, cell reflect.Value) []byte {
	switch v := cell.Addr().Interface().(type) {
	case *bool:
		return strconv.AppendBool(dst, *v)
	case *int64:
		return strconv.AppendInt(dst, *v, 10)
	case *uint64:
		return strconv.AppendUint(dst, *v, 10)
	case *float64:
		return renderFloat(dst, *v)
	case *time.Time:
		return renderString(dst, v.Format(time.RFC3339Nano))
	case *named:
		if number, err := json.Number(*v).Int64(); err == nil {
			return strconv.AppendInt(dst, number, 10)
		}
	}
	switch {
	case cell.Kind() == reflect.String:
		return renderString(dst, cell.String())
	case cell.IsNil():
		return append(dst, "null"...)
	}
	return appendCellJSON(dst, cell.Elem())
}
