package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

// layoutQuery gives a text that changes when a column, its default or its type is altered. It takes the server far less time than [catalog.ColumnsOf].
const layoutQuery = `
select array(select row(attrelid, attnum, a.xmin, (select xmin from pg_type where oid = atttypid))
	from pg_attribute a where attrelid = $1::text::regclass and attnum > 0 order by attnum)::text`

// binding is a field with its column.
type binding struct {
	field  catalog.Field
	column catalog.Column
	encode encoder
}

// bind finds the column of each field, and reports all that does not fit together.
func bind(types *pgtype.Map, fields []catalog.Field, columns []catalog.Column) ([]binding, error) {
	var bindings []binding
	var misfits []string
	takenBy := map[string]string{}
	for _, f := range fields {
		c, err := f.ColumnAmong(columns)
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
func leftToTheTable(columns []catalog.Column, bindings []binding) []catalog.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c catalog.Column) bool {
		return c.Generated || slices.ContainsFunc(bindings, func(b binding) bool { return b.column == c })
	})
}
