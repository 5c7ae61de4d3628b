// Package catalog matches the fields of a struct to the columns of a PostgreSQL table.
package catalog

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Field is a part of the record that stands for one column.
type Field struct {
	reflect.StructField // with the Index from the record's root
	// Column is the column's exact name, if the field has a tag.
	Column string
	// Key says that the column is part of the key that rows go by.
	Key bool
}

var timeType = reflect.TypeFor[time.Time]()

// FieldsOf lists a record's fields, with those of embedded structs among them.
func FieldsOf(record reflect.Type) ([]Field, error) {
	if record.Kind() != reflect.Struct {
		return nil, fmt.Errorf("a row must be a struct, and %s is none", record)
	}
	fields, err := appendFields(nil, record, nil)
	if err == nil && len(fields) == 0 {
		err = errors.New("it has no field for a column")
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be a row: %w", record, err)
	}
	return fields, nil
}

func appendFields(fields []Field, t reflect.Type, path []int) (_ []Field, err error) {
	for f := range t.Fields() {
		f.Index = slices.Concat(path, f.Index)
		switch tag := f.Tag.Get("db"); {
		case tag == "-" || f.Name == "_":
		case f.Tag.Get("weir") == "-":
			return nil, fmt.Errorf("field %s is left out of checkpoints, so it would be written empty; tag it `db:\"-\"` too", f.Name)
		case f.Anonymous && tag == "" && f.Type.Kind() == reflect.Struct && f.Type != timeType:
			fields, err = appendFields(fields, f.Type, f.Index)
			if err != nil {
				return nil, err
			}
		case !f.IsExported():
			return nil, fmt.Errorf("field %s is unexported; export it, or tag it `db:\"-\"`", f.Name)
		default:
			fields = append(fields, Field{StructField: f, Column: tag})
		}
	}
	return fields, nil
}

// GoesTo reports whether the field is meant for a column.
func (f Field) GoesTo(column string) bool {
	if f.Column != "" {
		return f.Column == column
	}
	return strings.EqualFold(strings.ReplaceAll(f.Name, "_", ""), strings.ReplaceAll(column, "_", ""))
}

// ColumnAmong returns the one column that the field is meant for.
func (f Field) ColumnAmong(columns []Column) (Column, error) {
	found := slices.DeleteFunc(slices.Clone(columns), func(c Column) bool { return !f.GoesTo(c.Name) })
	switch {
	case len(found) == 0 && f.Column != "":
		return Column{}, fmt.Errorf("there is no column %q for field %s", f.Column, f.Name)
	case len(found) == 0:
		return Column{}, fmt.Errorf("there is no column for field %s (tag it `db:\"column\"` or `db:\"-\"`)", f.Name)
	case len(found) > 1:
		return Column{}, fmt.Errorf("field %s could go to column %q or %q (tag it `db:\"column\"`)", f.Name, found[0].Name, found[1].Name)
	case found[0].Generated:
		return Column{}, fmt.Errorf("field %s goes to column %q, which the server generates (tag it `db:\"-\"`)", f.Name, found[0].Name)
	}
	return found[0], nil
}
