package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

// statements write to one table. SQL has no parameters for names, so they hold
// those that the catalog gave, quoted. Values never appear in them.
type statements struct {
	// copy takes rows in bulk, and insertOne one row as parameters.
	copy, insertOne string
	// An upsert copies into a temporary table, which makeInbox makes for one transaction, and merge reads.
	makeInbox, merge string
}

const (
	emptyInbox = "truncate pg_temp.weir_inbox"
	// sortInMemory makes room to sort a whole batch, which under the default work_mem would go through the disk.
	sortInMemory = "select set_config('work_mem', '32MB', true) where pg_size_bytes(current_setting('work_mem')) < pg_size_bytes('32MB')"
)

func (s statements) isUpsert() bool { return s.merge != "" }

func list(items ...[]string) string { return strings.Join(slices.Concat(items...), ", ") }

func numbered(columns []catalog.Column) []catalog.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c catalog.Column) bool { return !c.Numbered })
}

func statementsFor(table string, partitioned bool, bindings []binding, defaulted []catalog.Column) statements {
	u := upsert{table: table, partitioned: partitioned, numbered: numbered(defaulted)}
	var parameters, definitions []string
	for i, b := range bindings {
		name, alias := catalog.Quote(b.column.Name), aliasOf(i)
		u.columns, u.aliases = append(u.columns, name), append(u.aliases, alias)
		parameters = append(parameters, fmt.Sprintf("$%d as %s", i+1, alias))
		definitions = append(definitions, typedAs(table, b.column, alias))
		if b.field.Key {
			u.key, u.keyAliases = append(u.key, name), append(u.keyAliases, alias)
			u.sameKey = append(u.sameKey, sameKey(b.column, "batch."+alias))
		} else {
			u.updates = append(u.updates, fmt.Sprintf("%s = excluded.%[1]s", name))
		}
	}
	one := "select " + list(parameters)
	if len(u.key) == 0 {
		return statements{copy: fmt.Sprintf("copy %s (%s) from stdin binary", table, list(u.columns)), insertOne: insert(table, list(u.columns), one)}
	}
	return statements{
		copy:      "copy pg_temp.weir_inbox from stdin binary",
		insertOne: u.of(one),
		makeInbox: fmt.Sprintf("create temporary table weir_inbox on commit drop as select %s, 0 as arrival with no data; %s", list(definitions), sortInMemory),
		// The server picks the last row of each key, since it alone knows which keys are equal.
		merge: u.of(fmt.Sprintf("select distinct on (%s) %s from pg_temp.weir_inbox order by %[1]s, arrival desc", list(u.keyAliases), list(u.aliases))),
	}
}

// aliasOf is what the temporary tables call the column of a binding.
func aliasOf(binding int) string { return fmt.Sprint("c", binding) }

// indexed names the rows that a table's unique indexes cover: those of its partitions, but not those of tables that inherit from it.
func indexed(table string, partitioned bool) string {
	if partitioned {
		return table
	}
	return "only " + table
}

// sameKey is the condition that a column of the target equals a value.
func sameKey(c catalog.Column, value string) string {
	return fmt.Sprintf("target.%s::%s = %s::%[2]s", catalog.Quote(c.Name), c.BaseTypeName, value)
}

// typedAs is an item of a select list that gives a temporary table a column like one of the table's.
func typedAs(table string, c catalog.Column, alias string) string {
	return fmt.Sprintf("(null::%s).%s as %s", table, catalog.Quote(c.Name), alias)
}

func insert(table, columns, query string) string {
	return fmt.Sprintf("insert into %s as target (%s) overriding system value %s", table, columns, query)
}

// upsert holds the parts of a statement that adds or replaces rows.
type upsert struct {
	table       string
	partitioned bool
	// The query that gives the rows calls the columns by their aliases.
	columns, aliases, key, keyAliases []string
	// sameKey are the conditions under which a row of the batch has the key of one in the table.
	sameKey, updates []string
	// numbered are the columns that no field goes to, and whose defaults draw numbers.
	numbered []catalog.Column
}

// of returns the statement that upserts a query's rows.
//
// An insert works out its defaults before it finds a conflict, so each update
// would use up a number. A row that is in the table is therefore inserted with
// the numbers that it has. An UPDATE would draw none either, but would go past
// the triggers that tidy inserted rows.
func (u upsert) of(query string) string {
	if len(u.numbered) == 0 {
		return u.onConflict(list(u.columns), query)
	}
	var names, aliases, kept []string
	for i, c := range u.numbered {
		name, alias := catalog.Quote(c.Name), fmt.Sprint("n", i)
		names, aliases, kept = append(names, name), append(aliases, alias), append(kept, "target."+name+" as "+alias)
	}
	// The sort finishes all lookups before the first insert. A table that was planned as empty would get slower with each.
	matched := fmt.Sprintf(`select * from (%s) batch left join lateral (select true as found, %s from %s target where %s limit 1) stored on true
		order by found, %s`, query, list(kept), indexed(u.table, u.partitioned), strings.Join(u.sameKey, " and "), list(u.keyAliases))
	return fmt.Sprintf("with matched as (%s), updated as (%s) %s", matched,
		u.onConflict(list(u.columns, names), "select "+list(u.aliases, aliases)+" from matched where found"),
		u.onConflict(list(u.columns), "select "+list(u.aliases)+" from matched where found is null"))
}

func (u upsert) onConflict(columns, query string) string {
	action := "nothing"
	if len(u.updates) > 0 {
		action = "update set " + list(u.updates)
	}
	return fmt.Sprintf("%s on conflict (%s) do %s", insert(u.table, columns, query), list(u.key), action)
}
