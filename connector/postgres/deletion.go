package postgres

import (
	"context"
	"fmt"
	"strings"
)

// deletion holds the statements that delete rows by their keys.
//
// Deleted keys go to a temporary table of their own. In the inbox, the other
// columns would need values, and a domain may refuse every one that could be made up.
type deletion struct {
	key []binding
	// one deletes the key in its parameters. It passes the key through the temporary table, which
	// rounds or refuses it as the target does for a put. A cast would cut a long text down to another row's key.
	one string
	// makeTable makes the temporary table for one transaction. apply deletes its keys from the target.
	// It also takes the earlier rows of those keys out of the inbox, so that the merge puts only the later ones.
	makeTable, apply string
}

func deletionFor(table string, partitioned bool, bindings []binding) *deletion {
	d := &deletion{}
	var definitions, aliases, parameters, inTarget, inInbox []string
	for i, b := range bindings {
		if !b.field.Key {
			continue
		}
		alias := aliasOf(i)
		d.key, aliases = append(d.key, b), append(aliases, alias)
		definitions = append(definitions, typedAs(table, b.column, alias))
		parameters = append(parameters, fmt.Sprintf("$%d", len(d.key)))
		inTarget = append(inTarget, sameKey(b.column, "deleted."+alias))
		inInbox = append(inInbox, fmt.Sprintf("put.%s::%s = deleted.%[1]s::%[2]s", alias, b.column.BaseTypeName))
	}
	deleteKeysOf := func(source string) string {
		return fmt.Sprintf("delete from %s as target using %s where %s", indexed(table, partitioned), source, strings.Join(inTarget, " and "))
	}
	d.one = fmt.Sprintf("with deleted as (insert into pg_temp.weir_deleted values (%s) returning *) %s", list(parameters), deleteKeysOf("deleted"))
	d.makeTable = fmt.Sprintf("create temporary table weir_deleted on commit drop as select %s, 0 as arrival with no data", list(definitions))
	d.apply = fmt.Sprintf(`delete from pg_temp.weir_inbox put
			using (select %s, max(arrival) as arrival from pg_temp.weir_deleted group by %[1]s) deleted
			where %s and put.arrival < deleted.arrival;
		%s`, list(aliases), strings.Join(inInbox, " and "), deleteKeysOf("pg_temp.weir_deleted deleted"))
	return d
}

// deletes reports whether a row of the batch is a deletion.
func (b *batch) deletes(row int) bool {
	return b.deletion != nil && b.rows.Index(row).FieldByIndex(changeDeleted.Index).Bool()
}

// bindingsOf returns the fields of a row that go to the server.
func (b *batch) bindingsOf(row int) []binding {
	if b.deletes(row) {
		return b.deletion.key
	}
	return b.bindings
}

// deleteRange carries out the deletions in a range whose other rows are in the inbox.
func (b *batch) deleteRange(ctx context.Context, from, to int) error {
	if _, err := b.conn.Exec(ctx, "truncate pg_temp.weir_deleted"); err != nil {
		return err
	}
	_, err := b.send(ctx, "copy pg_temp.weir_deleted from stdin binary", from, to, true)
	if err == nil {
		_, err = b.conn.Exec(ctx, b.deletion.apply)
	}
	return err
}
