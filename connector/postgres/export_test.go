//go:build connectors

package postgres

import (
	"reflect"
	"time"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
	"github.com/weirstream/weir/stream"
)

// AppendWithPatience is Append with another first limit on a transaction's time.
func AppendWithPatience[T any](table Table, patience time.Duration) stream.Sink[T] {
	fields, err := catalog.FieldsOf(reflect.TypeFor[T]())
	return sink[T](table, records{fields: fields}, err, patience)
}
