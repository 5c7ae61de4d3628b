package postgres

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// statements write to one table. SQL has no parameters for names, so they hold
// those that the catalog gave, quoted. Values never appear in them.
type statements struct {
	// copy takes rows in bulk, and insertOne one row as parameters.
	copy, insertOne string
	// An upsert copies into a temporary table, which makeInbox makes, and merge empties.
	makeInbox, merge string
}

func quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

func statementsFor(table string, bindings []binding) statements {
	var columns, parameters, inbox, definitions, key, inboxKey, updates []string
	for i, b := range bindings {
		name, alias := quote(b.column.Name), fmt.Sprint("c", i)
		columns, inbox = append(columns, name), append(inbox, alias)
		parameters = append(parameters, fmt.Sprint("$", i+1))
		definitions = append(definitions, fmt.Sprintf("(null::%s).%s as %s", table, name, alias))
		if b.field.key {
			key, inboxKey = append(key, name), append(inboxKey, alias)
		} else {
			updates = append(updates, fmt.Sprintf("%s = excluded.%[1]s", name))
		}
	}
	list := func(items []string) string { return strings.Join(items, ", ") }
	insert := fmt.Sprintf("insert into %s as target (%s) overriding system value", table, list(columns))
	insertOne := fmt.Sprintf("%s values (%s)", insert, list(parameters))
	if len(key) == 0 {
		return statements{copy: fmt.Sprintf("copy %s (%s) from stdin binary", table, list(columns)), insertOne: insertOne}
	}

	onConflict := fmt.Sprintf(" on conflict (%s) do nothing", list(key))
	if len(updates) > 0 {
		onConflict = fmt.Sprintf(" on conflict (%s) do update set %s", list(key), list(updates))
	}
	return statements{
		copy:      fmt.Sprintf("copy pg_temp.weir_inbox (%s) from stdin binary", list(inbox)),
		insertOne: insertOne + onConflict,
		makeInbox: fmt.Sprintf(`create temporary table weir_inbox as select %s with no data;
			alter table pg_temp.weir_inbox add arrival bigint generated always as identity (cache 1000)`, list(definitions)),
		// The server picks the last row of each key, since it alone knows which keys are equal.
		merge: fmt.Sprintf("%s select distinct on (%s) %s from pg_temp.weir_inbox order by %[2]s, arrival desc%[4]s; truncate pg_temp.weir_inbox",
			insert, list(inboxKey), list(inbox), onConflict),
	}
}
