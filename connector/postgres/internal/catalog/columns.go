package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// Quote returns a name, or the parts of a qualified one, as SQL writes it.
func Quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

// Find returns the table's schema, and whether the table has partitions.
func Find(ctx context.Context, conn *pgx.Conn, inSchema, table string) (schema string, partitioned bool, err error) {
	name := Quote(table)
	if inSchema != "" {
		name = Quote(inSchema, table)
	}
	err = conn.QueryRow(ctx, `select nspname, relkind = 'p' from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = to_regclass($1)`,
		name).Scan(&schema, &partitioned)
	if !errors.Is(err, pgx.ErrNoRows) {
		return schema, partitioned, err
	}
	advice := "create it first"
	if strings.Contains(table, ".") {
		advice = "give the schema in Table.Schema, and only the table in Table.Name"
	} else if table != strings.ToLower(table) {
		advice = "create it first, or check the name's letter case"
	}
	return "", false, link.Fatal(fmt.Errorf("database %q has no such table: %s", conn.Config().Database, advice))
}

// Column is what the catalog says of one.
type Column struct {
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

// ColumnsOf lists the columns of a table, whose name is quoted.
func ColumnsOf(ctx context.Context, conn *pgx.Conn, table string) ([]Column, error) {
	rows, _ := conn.Query(ctx, columnsQuery, table)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Column])
}
