package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// tableFault is the error for a cause that would refuse any row.
func tableFault(cause error) error {
	return link.Fatal(fmt.Errorf("no row is to blame, so mend the table and resume the job: %w", cause))
}

// findTableFault returns an error if any of these refusals came of the table's own
// defaults, and not of a row. Where that is in doubt, it leaves the blame with the row.
func (s *session) findTableFault(ctx context.Context, refusals []*pgconn.PgError) error {
	if len(s.defaulted) == 0 {
		return nil
	}
	checked := map[rule]bool{}
	var unexplained []string
	for _, refusal := range refusals {
		switch broken := ruleOf(refusal); {
		case broken.table == "" && refusal.Code != notPermitted:
			unexplained = append(unexplained, refusal.Code)
		case broken.table != "" && !checked[broken]:
			checked[broken] = true
			guilty, err := s.seesOnlyDefaults(ctx, broken)
			if err != nil {
				return err
			}
			if guilty {
				return tableFault(errors.New(reasonOf(refusal)))
			}
		}
	}
	return s.tryDefaults(ctx, unexplained)
}

// rule is what the server says that a row broke: a constraint or index, a column's NOT NULL, or the bounds of the partitions.
type rule struct {
	schema, table, constraint, column string
	partitions                        bool
}

func ruleOf(e *pgconn.PgError) rule {
	return rule{e.SchemaName, e.TableName, e.ConstraintName, e.ColumnName, e.Routine == "ExecFindPartition"}
}

// ruleQuery gives the columns that a rule looks at, and whether a trigger may change a row first. It gives
// no row for a rule that has an expression, or that belongs to neither the table nor one of its partitions.
const ruleQuery = `
select array(select attname::text from pg_attribute where attrelid = c.oid and attnum = any(numbers)),
	exists (select from pg_trigger where tgrelid = c.oid and tgtype & 3 = 3 and tgenabled <> 'D') -- before each row
from pg_class c join pg_namespace n on n.oid = relnamespace, lateral (
	select coalesce(conkey, '{}') from pg_constraint where conrelid = c.oid and conname = $4::text
	union all
	select indkey::int2[] from pg_index join pg_class i on i.oid = indexrelid where indrelid = c.oid and i.relname = $4::text and indpred is null
	union all
	select array[attnum] from pg_attribute where attrelid = c.oid and attname = $5::text
	union all
	select partattrs::int2[] from pg_partitioned_table where partrelid = c.oid and $6::boolean) rule (numbers)
where (nspname, c.relname) = ($2::text, $3::text) and 0 <> all(numbers)
	and $1::text::regclass in (select c.oid::regclass union all select pg_partition_ancestors(c.oid))
limit 1`

// seesOnlyDefaults reports whether no value of a row has a part in breaking a rule.
func (s *session) seesOnlyDefaults(ctx context.Context, r rule) (bool, error) {
	var names []string
	var hasTrigger bool
	err := s.conn.QueryRow(ctx, ruleQuery, s.table, r.schema, r.table, r.constraint, r.column, r.partitions).Scan(&names, &hasTrigger)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	}
	defaulted := s.defaulted
	if hasTrigger {
		defaulted = numbered(defaulted) // The trigger may fill the others from the row.
	}
	fromTheRow := func(name string) bool {
		return !slices.ContainsFunc(defaulted, func(c catalog.Column) bool { return c.Name == name })
	}
	return !slices.ContainsFunc(names, fromTheRow), err
}

// tryDefaults returns an error if a default fails by itself with one of the codes that rows were refused with.
func (s *session) tryDefaults(ctx context.Context, codes []string) error {
	for _, c := range s.defaulted {
		if c.TryDefault == "" || len(codes) == 0 {
			continue
		}
		_, err := s.conn.Exec(ctx, "savepoint trial; "+c.TryDefault)
		if slices.Contains(codes, link.CodeOf(err)) {
			return tableFault(fmt.Errorf("the default of column %q fails: %w", c.Name, err))
		}
		if _, err := s.conn.Exec(ctx, "rollback to trial; release trial"); err != nil {
			return err
		}
	}
	return nil
}
