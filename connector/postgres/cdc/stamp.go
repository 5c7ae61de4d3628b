package cdc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirstream/weir/connector/postgres/internal/link"
)

// stamp is enough of a table's [facts] to notice the changes that the log does not show. Checkpoints store it.
type stamp struct {
	OID, File   uint32
	Publication string
	Columns     []columnStamp
	Key         []int16
	// KeyOrder has the types and collations by which keys are sorted.
	KeyOrder []string
}

type columnStamp struct {
	Number        int16
	Name, Version string
	// FormerName is what the column was called before it was last renamed. The log may still use it.
	FormerName string
}

// stampOf returns the stamp that follows an earlier one, which may be nil.
func stampOf(f facts, l *layout, earlier *stamp) *stamp {
	s := &stamp{OID: f.OID, File: f.File, Publication: f.Publication.Version, Key: f.Key}
	for _, c := range f.Columns {
		was := earlier.column(c.Number)
		if was.Name != c.Name {
			was.FormerName = was.Name
		}
		s.Columns = append(s.Columns, columnStamp{c.Number, c.Name, c.Version, was.FormerName})
	}
	for _, i := range l.key {
		s.KeyOrder = append(s.KeyOrder, l.bindings[i].column.BaseTypeName+" "+l.bindings[i].facts.Collate)
	}
	return s
}

// column returns the zero value if there was no such column.
func (s *stamp) column(number int16) columnStamp {
	if s != nil {
		if i := slices.IndexFunc(s.Columns, func(c columnStamp) bool { return c.Number == number }); i >= 0 {
			return s.Columns[i]
		}
	}
	return columnStamp{}
}

// checkSameTable refuses a table whose keys have nothing to do with those that were emitted.
func (s *stamp) checkSameTable(f facts) error {
	switch {
	case s == nil:
	case s.OID != f.OID:
		return link.Fatal(errors.New("it is not the table that the job has read so far, which may have been dropped and created again: " + startOver))
	case !slices.Equal(s.Key, f.Key):
		return link.Fatal(errors.New("its primary key has other columns now: " + startOver))
	}
	return nil
}

// checkAltered stops the job if the table's rows may have changed since an earlier stamp with no trace in the log.
func (s *source) checkAltered(earlier *stamp, l *layout, publication publicationFacts, copying bool) error {
	now := l.stamp
	if copying && !slices.Equal(earlier.KeyOrder, now.KeyOrder) {
		return link.Fatal(errors.New("the type or collation of its primary key has changed during the first copy: " + startOver))
	}
	if earlier.Publication != now.Publication {
		err := s.stopUnlessSkipped("publication/"+now.Publication, fmt.Sprintf("publication %q was altered, and may have left out changes for a while. "+
			"If it left none out, skip this. Otherwise %s", s.table.Publication, startOver))
		if err != nil {
			return err
		}
	}
	for _, b := range l.bindings {
		was := earlier.column(b.facts.Number)
		replaced := slices.ContainsFunc(earlier.Columns, func(c columnStamp) bool { return c.Name == b.facts.Name && c.Number != b.facts.Number })
		rewritten := was.Name != "" && was.Version != b.facts.Version && earlier.File != now.File
		if !replaced && !rewritten {
			continue
		}
		err := s.stopUnlessSkipped(fmt.Sprintf("column/%d/%s", b.facts.Number, b.facts.Version), fmt.Sprintf(
			"column %q was replaced or rewritten, and the log does not show its new values. "+
				"If no value changed, as from integer to bigint, skip this. Otherwise %s", b.facts.Name, startOver))
		if err != nil {
			return err
		}
	}
	// The server refuses SET UNLOGGED only for a table that a publication lists by name.
	if publication.AllTables && earlier.File != now.File {
		return s.stopUnlessSkipped(fmt.Sprint("file/", now.File), fmt.Sprintf(
			"the table was rewritten, and may have been unlogged for a while, which publication %q allows because it is FOR ALL TABLES. "+
				"If it stayed logged, as in VACUUM FULL, skip this. Otherwise %s", s.table.Publication, startOver))
	}
	return nil
}
