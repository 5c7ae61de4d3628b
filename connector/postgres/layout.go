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
	// Type is the type's OID, or for a domain that of the type below it. BaseTypeName is its name.
	Type         uint32
	BaseTypeName string
	// An array has elements of the DeclaredElementType. ElementType is the same, or for a domain the type below it.
	DeclaredElementType, ElementType uint32
	// Textual says that a value or an element travels as its text, as an enum's does.
	Textual   bool
	Required  bool
	Generated bool
	// Numbered says that the default draws from a sequence, or calls a function that may.
	Numbered bool
	// TryDefault is a statement that fails if the default does. It is empty if there is no default.
	TryDefault string
}

// columnsQuery follows each column's type through its domains, then into an array, and then through the elements' domains.
const columnsQuery = `
with recursive typed as (
	select attnum, atttypid as type, 0::oid as array_type, 0 as depth
	from pg_attribute where attrelid = $1::text::regclass and attnum > 0 and not attisdropped
	union all
	select attnum, case typtype when 'd' then typbasetype else typelem end, case typtype when 'd' then array_type else type end, depth + 1
	from typed join pg_type on oid = type where typtype = 'd' or typinput = 'array_in'::regproc and array_type = 0)
select distinct on (a.attnum) attname, format_type(atttypid, atttypmod), base.oid, format_type(base.oid, -1),
	case array_type when 0 then 0::oid else base.typelem end, case array_type when 0 then 0::oid else type end,
	(select typcategory in ('E', 'S') from pg_type where oid = type),
	attnotnull and not atthasdef and attidentity = '' and declared.typdefault is null, attgenerated <> '',
	attidentity <> '' or attgenerated = '' and exists (select from pg_depend
		where classid = case when atthasdef then 'pg_attrdef'::regclass else 'pg_type'::regclass end and objid = coalesce(def.oid, atttypid)
			and case refclassid
				when 'pg_class'::regclass then (select relkind = 'S' from pg_class where oid = refobjid)
				when 'pg_proc'::regclass then (select provolatile = 'v' and probin is null from pg_proc where oid = refobjid) end),
	coalesce('do ' || quote_literal('declare value ' || format_type(atttypid, atttypmod) || ' := ' ||
		case attgenerated when '' then coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(declared.typdefaultbin, 0)) end || '; begin end'), '')
from typed
	join pg_type base on base.oid = coalesce(nullif(array_type, 0), type)
	join pg_attribute a on a.attrelid = $1::text::regclass and a.attnum = typed.attnum
	join pg_type declared on declared.oid = atttypid
	left join pg_attrdef def on (adrelid, adnum) = (a.attrelid, a.attnum)
order by a.attnum, depth desc`

// layoutQuery gives a text that changes when a column, its default or its type is altered. It takes the server far less time than columnsQuery.
const layoutQuery = `
select array(select row(attrelid, attnum, a.xmin, (select xmin from pg_type where oid = atttypid))
	from pg_attribute a where attrelid = $1::text::regclass and attnum > 0 order by attnum)::text`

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

// leftToTheTable returns the columns that get their defaults, since no field goes to them.
func leftToTheTable(columns []column, bindings []binding) []column {
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		return c.Generated || slices.ContainsFunc(bindings, func(b binding) bool { return b.column == c })
	})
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
