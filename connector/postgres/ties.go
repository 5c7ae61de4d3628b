package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// tiesQuery lists the indexes and constraints of a table and its partitions that tie the rows of different keys together.
// A unique index that has all the key's columns is no tie, since only rows of one key can collide in it.
const tiesQuery = `
with tree as (select $1::text::regclass::oid as relid union select relid::oid from pg_partition_tree($1::text::regclass))
select array(
	select case when indisexclusion then 'exclusion constraint ' else 'unique index ' end || indexrelid::regclass
	from pg_index join pg_class c on c.oid = indexrelid
	where indrelid in (table tree) and not c.relispartition and (indisexclusion or indisunique and not $2::text[] <@ array(
		select attname::text from pg_attribute where attrelid = indrelid and attnum = any((indkey::int2[])[0:indnkeyatts - 1])))
	union
	select 'self-referencing foreign key ' || quote_ident(conname) from pg_constraint
	where contype = 'f' and conparentid = 0 and conrelid in (table tree) and confrelid in (table tree)
	order by 1)`

// checkNoTies refuses a table for which the order of different keys' changes matters. [Apply] does not keep that
// order: keys go to different subtasks, and a batch's deletions come before its puts.
func (s *session) checkNoTies(ctx context.Context) error {
	var key, ties []string
	for _, b := range s.deletion.key {
		key = append(key, b.column.Name)
	}
	if err := s.conn.QueryRow(ctx, tiesQuery, s.table, key).Scan(&ties); err != nil || len(ties) == 0 {
		return err
	}
	return link.Fatal(fmt.Errorf("postgres.Apply keeps changes in order only within a key, so rows could be refused or deleted wrongly by %s: "+
		"drop each from this table, and use a plain index where queries need one", strings.Join(ties, " and ")))
}
