package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// field is a part of the record that goes to one column.
type field struct {
	reflect.StructField // with the Index from the record's root
	// tag is the column's exact name, if the field has one.
	tag string
	key bool
}

var timeType = reflect.TypeFor[time.Time]()

// fieldsOf lists a record's fields, with those of embedded structs among them.
func fieldsOf(record reflect.Type) ([]field, error) {
	if record.Kind() != reflect.Struct {
		return nil, fmt.Errorf("a row must be a struct, and %s is none", record)
	}
	fields, err := appendFields(nil, record, nil)
	if err == nil && len(fields) == 0 {
		err = errors.New("it has no field to write")
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be a row: %w", record, err)
	}
	return fields, nil
}

func appendFields(fields []field, t reflect.Type, path []int) (_ []field, err error) {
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
			fields = append(fields, field{StructField: f, tag: tag})
		}
	}
	return fields, nil
}

// goesTo reports whether the field is meant for a column.
func (f field) goesTo(column string) bool {
	if f.tag != "" {
		return f.tag == column
	}
	return strings.EqualFold(strings.ReplaceAll(f.Name, "_", ""), strings.ReplaceAll(column, "_", ""))
}

// markKey marks the fields of the key columns.
func markKey(fields []field, key []string) error {
	if len(key) == 0 {
		return errors.New("postgres.Upsert has no key: name the columns of the table's primary key or unique index")
	}
	for _, column := range key {
		i := slices.IndexFunc(fields, func(f field) bool { return f.goesTo(column) })
		if i < 0 {
			var names []string
			for _, f := range fields {
				names = append(names, cmp.Or(f.tag, f.Name))
			}
			return fmt.Errorf("no field goes to the key column %q: the record has %s", column, strings.Join(names, ", "))
		}
		if mixerOf(fields[i].Type) == nil {
			return fmt.Errorf("field %s is a %s, which can be no key: use a boolean, an integer, a string, a time or bytes",
				fields[i].Name, fields[i].Type)
		}
		fields[i].key = true
	}
	return nil
}
