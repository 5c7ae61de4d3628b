package cdc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// facts is what the catalog says of a table and its publication at one moment.
type facts struct {
	// OID is the table's, and File changes whenever its rows are written anew.
	OID, File uint32
	// Kind, Persistence and Identity are as in pg_class.
	Kind, Persistence, Identity string
	Columns                     []columnFacts
	// Key has the numbers of the primary key's columns.
	Key                            []int16
	KeyIsDeferrable, KeyIsIdentity bool
	// KeySchemas hold the operators that order the key.
	KeySchemas  []string
	Publication *publicationFacts
}

type columnFacts struct {
	Number int16
	Name   string
	// Version changes whenever the column is altered.
	Version string
	// Collate is the column's COLLATE clause, if its type has one.
	Collate string
	// MayBeLarge says that the server may store a value outside its row.
	MayBeLarge bool
}

type publicationFacts struct {
	// Version changes when the publication's settings are altered, or the table is added to it.
	Version string
	// Lists says that the table is in the publication, and Whole that every change of every row and column is.
	Lists, Whole bool
	// AllTables says that the publication is FOR ALL TABLES.
	AllTables bool
}

// factsQuery takes no lock on the table, so it answers while an ALTER TABLE waits or runs.
const factsQuery = `
select json_build_object('OID', c.oid::bigint, 'File', relfilenode::bigint, 'Kind', relkind, 'Persistence', relpersistence, 'Identity', relreplident,
	'Columns', (select json_agg(json_build_object('Number', attnum, 'Name', attname, 'Version', a.xmin::text,
			'Collate', 'collate ' || nullif(attcollation, 0)::regcollation, 'MayBeLarge', attstorage <> 'p' and reltoastrelid <> 0) order by attnum)
		from pg_attribute a where attrelid = c.oid and attnum > 0 and not attisdropped),
	'Key', (indkey::int2[])[0:indnkeyatts - 1], 'KeyIsDeferrable', not indimmediate, 'KeyIsIdentity', indisreplident,
	'KeySchemas', array(select opcnamespace::regnamespace::text from pg_opclass where oid = any(indclass::oid[]) order by 1),
	'Publication', (select json_build_object('Version', concat_ws('/', p.oid, p.xmin, r.oid), 'Lists', puballtables or r.oid is not null,
			'AllTables', puballtables,
			'Whole', pubinsert and pubupdate and pubdelete and pubtruncate and not (pubviaroot and relispartition)
				and to_jsonb(r) ->> 'prqual' is null and to_jsonb(r) ->> 'prattrs' is null)
		from pg_publication p left join pg_publication_rel r on (prpubid, prrelid) = (p.oid, c.oid) where pubname = $3::text))::text
from pg_class c join pg_namespace n on n.oid = relnamespace left join pg_index on indrelid = c.oid and indisprimary
where nspname = $1::text and relname = $2::text`

// layout is a table that fits the struct.
type layout struct {
	// name is quoted and qualified.
	name     string
	bindings []binding
	// key has the index in bindings of each column of the primary key.
	key        []int
	keySchemas []string
	stamp      *stamp
}

// binding is a field with its column.
type binding struct {
	field  catalog.Field
	column catalog.Column
	facts  columnFacts
}

// checkKind refuses a table whose changes the log cannot give by key.
func (f facts) checkKind(name string) error {
	var problem string
	switch {
	case f.Kind == "p":
		problem = "it is partitioned, and the log does not show a partition that is attached, detached or truncated: read each partition with a source of its own"
	case f.Kind != "r" || f.Persistence != "p":
		problem = "only an ordinary, logged table has its changes in the log"
	case len(f.Key) == 0:
		problem = "it has no primary key, so a change could not say which row it replaces: add one"
	case f.KeyIsDeferrable:
		problem = "its primary key is deferrable, so two rows may share a key for a while: make it not deferrable"
	case f.Identity != "d" && f.Identity != "f" && !f.KeyIsIdentity:
		problem = fmt.Sprintf("its replica identity leaves the primary key out of the log: run `alter table %s replica identity full`", name)
	default:
		return nil
	}
	return link.Fatal(errors.New(problem))
}

// bind finds the column of each field, and reports all that does not fit together.
func (f facts) bind(name string, fields []catalog.Field, columns []catalog.Column) (*layout, error) {
	l := &layout{name: name, keySchemas: f.KeySchemas}
	var misfits, large []string
	for _, field := range fields {
		c, err := field.ColumnAmong(columns)
		if err != nil {
			misfits = append(misfits, err.Error())
			continue
		}
		i := slices.IndexFunc(f.Columns, func(known columnFacts) bool { return known.Name == c.Name })
		if i < 0 {
			return nil, errors.New("its columns are being changed")
		}
		if decoderOf(field.Type, c) == nil {
			misfits = append(misfits, fmt.Sprintf("field %s (%s) cannot be read from column %q (%s)", field.Name, field.Type, c.Name, c.TypeName))
		}
		field.Key = slices.Contains(f.Key, f.Columns[i].Number)
		if f.Columns[i].MayBeLarge && !field.Key && f.Identity != "f" {
			large = append(large, strconv.Quote(c.Name))
		}
		l.bindings = append(l.bindings, binding{field, c, f.Columns[i]})
	}
	for _, number := range f.Key {
		i := slices.IndexFunc(l.bindings, func(b binding) bool { return b.facts.Number == number })
		if i < 0 {
			misfits = append(misfits, fmt.Sprintf("column %q is in the primary key, and has no field", f.column(number).Name))
		}
		l.key = append(l.key, i)
	}
	if len(large) > 0 {
		misfits = append(misfits, fmt.Sprintf("the log leaves out a large value of %s when an update does not change it "+
			"(run `alter table %s replica identity full`)", strings.Join(large, " or "), name))
	}
	if len(misfits) > 0 {
		return nil, link.Fatal(errors.New("the record does not fit: " + strings.Join(misfits, "; ")))
	}
	return l, nil
}

func (f facts) column(number int16) columnFacts {
	return f.Columns[slices.IndexFunc(f.Columns, func(c columnFacts) bool { return c.Number == number })]
}

// checkPublication refuses a publication that leaves any of the table's changes out.
func (f facts) checkPublication(publication, table string) error {
	var problem string
	switch p := f.Publication; {
	case p == nil:
		problem = "is gone, and the log cannot be read without it: " + startOver
	case !p.Lists:
		problem = fmt.Sprintf("does not list the table: run `alter publication %s add table only %s`", catalog.Quote(publication), table)
	case !p.Whole:
		problem = "leaves changes out: it must publish insert, update, delete and truncate, with no row filter, column list or publish_via_partition_root"
	default:
		return nil
	}
	return link.Fatal(fmt.Errorf("publication %q %s", publication, problem))
}
