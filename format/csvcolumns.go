package format

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// column is a struct's field as CSV has it.
type column struct {
	name     string
	typ      reflect.Type
	offset   uintptr
	optional bool
}

// columnsOf returns a struct's columns. A field is a number, a string, a bool, a
// type that implements text, or a pointer to one of those.
func columnsOf(t, text reflect.Type) (columns []column, err error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("a CSV record must be a struct, and %v is not", t)
	}
	columns, err = appendColumns(nil, t, text, 0)
	if err == nil && len(columns) == 0 {
		err = fmt.Errorf("%v has no exported field to make a column of", t)
	}
	return columns, err
}

func appendColumns(columns []column, t, text reflect.Type, offset uintptr) (_ []column, err error) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("csv"), ",")
		jsonName, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		c := column{cmp.Or(name, jsonName, field.Name), field.Type, offset + field.Offset, options == "optional"}
		switch {
		case c.name == "-":
		case field.Anonymous && field.Type.Kind() == reflect.Struct && !fitsCell(field.Type, text):
			columns, err = appendColumns(columns, field.Type, text, c.offset)
			if err != nil {
				return nil, err
			}
		case field.Anonymous && withoutPointer(field.Type).Kind() == reflect.Struct && !fitsCell(field.Type, text):
			return nil, fmt.Errorf("%v embeds %v, whose fields would have no columns: embed it without the pointer, or tag it `csv:\"-\"`", t, field.Type)
		case !field.IsExported():
		case !fitsCell(field.Type, text):
			return nil, fmt.Errorf("field %s of %v is a %v, which fits no CSV cell: implement %v, or tag it `csv:\"-\"`", field.Name, t, field.Type, text)
		case options != "" && !c.optional:
			return nil, fmt.Errorf("field %s of %v has the csv option %q, and there is only \"optional\"", field.Name, t, options)
		case slices.ContainsFunc(columns, func(other column) bool { return strings.EqualFold(other.name, c.name) }):
			return nil, fmt.Errorf("two fields of %v have the column name %q", t, c.name)
		default:
			columns = append(columns, c)
		}
	}
	return columns, nil
}

func fitsCell(t, text reflect.Type) bool {
	t = withoutPointer(t)
	return reflect.PointerTo(t).Implements(text) || t.Kind() == reflect.String || t.Kind() == reflect.Bool || isInteger(t) || isFloat(t)
}

// looseName makes "Order ID", "order_id" and "OrderID" the same.
func looseName(name string) string {
	loose := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsNumber(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
	return cmp.Or(loose, strings.TrimSpace(name))
}

// header says which cell of a row each column has.
type header struct {
	cells []string
	// places has -1 for a column that is absent.
	places  []int
	found   int
	missing []string
	// doubled names a column that more than one cell could be.
	doubled string
}

// matchHeader takes a row for a header. A name spelled as its column is wins over one spelled loosely.
func matchHeader(columns []column, cells []string) header {
	h := header{cells: cells}
	exact, loose := map[string][]int{}, map[string][]int{}
	for i, cell := range cells {
		name := strings.ToLower(strings.TrimSpace(cell))
		if !slices.ContainsFunc(columns, func(c column) bool { return strings.ToLower(c.name) == name }) {
			loose[looseName(cell)] = append(loose[looseName(cell)], i)
		}
		exact[name] = append(exact[name], i)
	}
	for _, c := range columns {
		places := exact[strings.ToLower(c.name)]
		if places == nil {
			places = loose[looseName(c.name)]
		}
		if len(places) > 1 {
			h.doubled = c.name
		}
		if places != nil {
			h.found++
			h.places = append(h.places, places[0])
			continue
		}
		h.places = append(h.places, -1)
		if !c.optional {
			h.missing = append(h.missing, c.name)
		}
	}
	return h
}

func (h header) complete() bool { return h.found > 0 && len(h.missing) == 0 }

// better reports whether h is likelier than other to be what was meant.
func (h header) better(other header) bool {
	return cmp.Or(cmp.Compare(h.found, other.found), cmp.Compare(len(h.cells), len(other.cells))) > 0
}
