package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// column is what the catalog says of one.
type column struct {
	Name     string
	TypeName string
	// Type is the type's OID, or for a domain that of the type below it.
	Type uint32
	// Textual says that a value travels as its text, as an enum's does.
	Textual   bool
	Required  bool
	Generated bool
}

const columnsQuery = `
with recursive typed as (
	select attnum, atttypid as type from pg_attribute where attrelid = $1::text::regclass and attnum > 0 and not attisdropped
	union all
	select attnum, typbasetype from typed join pg_type on oid = type where typtype = 'd')
select attname, format_type(atttypid, atttypmod), type, t.typcategory in ('E', 'S'),
	attnotnull and not atthasdef and attidentity = '' and declared.typdefault is null, attgenerated <> ''
from typed
	join pg_type t on t.oid = type and t.typtype <> 'd'
	join pg_attribute a on a.attrelid = $1::text::regclass and a.attnum = typed.attnum
	join pg_type declared on declared.oid = atttypid
order by a.attnum`

func columnsOf(ctx context.Context, conn *pgx.Conn, table string) ([]column, error) {
	rows, _ := conn.Query(ctx, columnsQuery, table)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[column])
}

// binding is a field with its column.
type binding struct {
	field  field
	column column
	encode encoder
}

// bind finds the column of each field, and reports all that does not fit together.
func bind(types *pgtype.Map, fields []field, columns []column) ([]binding, error) {
	var bindings []binding
	var misfits []string
	takenBy := map[string]string{}
	for _, f := range fields {
		c, err := f.columnAmong(columns)
		if other, taken := takenBy[c.Name]; err == nil && taken {
			err = fmt.Errorf("fields %s and %s both go to column %q", other, f.Name, c.Name)
		}
		takenBy[c.Name] = f.Name
		if err != nil {
			misfits = append(misfits, err.Error())
		} else if encode := encoderOf(types, f.Type, c); encode == nil {
			misfits = append(misfits, fmt.Sprintf("field %s (%s) cannot be written to column %q (%s)", f.Name, f.Type, c.Name, c.TypeName))
		} else {
			bindings = append(bindings, binding{f, c, encode})
		}
	}
	for _, c := range columns {
		if c.Required && takenBy[c.Name] == "" {
			misfits = append(misfits, fmt.Sprintf("column %q needs a value, and no field goes to it", c.Name))
		}
	}
	if len(misfits) > 0 {
		return nil, errors.New(strings.Join(misfits, "; "))
	}
	return bindings, nil
}

func (f field) columnAmong(columns []column) (column, error) {
	found := slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return !f.goesTo(c.Name) })
	switch {
	case len(found) == 0 && f.tag != "":
		return column{}, fmt.Errorf("there is no column %q for field %s", f.tag, f.Name)
	case len(found) == 0:
		return column{}, fmt.Errorf("there is no column for field %s (tag it `db:\"column\"` or `db:\"-\"`)", f.Name)
	case len(found) > 1:
		return column{}, fmt.Errorf("field %s could go to column %q or %q (tag it `db:\"column\"`)", f.Name, found[0].Name, found[1].Name)
	case found[0].Generated:
		return column{}, fmt.Errorf("field %s goes to column %q, which the server generates (tag it `db:\"-\"`)", f.Name, found[0].Name)
	}
	return found[0], nil
}
