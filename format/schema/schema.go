// Package schema joins formats whose messages follow a schema, such as Avro, to
// whatever says which schema that is, such as a schema registry.
package schema

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/weirstream/weir/format"
)

// Language is what a schema is written in. The values are a schema registry's names for them.
type Language string

// The languages.
const (
	Avro     Language = "AVRO"
	Protobuf Language = "PROTOBUF"
	JSON     Language = "JSON"
)

// Schema is the text of a schema, with the schemas that it refers to.
type Schema struct {
	// Name is how another schema refers to this one, such as the path of an import.
	Name       string
	Text       string
	References []*Schema
}

// All returns the schema and all that it refers to, each once and after its own references.
func (s *Schema) All() []*Schema { return s.appendAll(nil) }

func (s *Schema) appendAll(all []*Schema) []*Schema {
	if slices.Contains(all, s) {
		return all
	}
	for _, reference := range s.References {
		all = reference.appendAll(all)
	}
	return append(all, s)
}

// Format reads and writes records of type T under any schema that fits T.
type Format[T any] struct {
	Language Language
	// Own returns the schema to write with, unless another is called for.
	Own func() (*Schema, error)
	// NewDecoder returns a decoder of the messages that were written with a schema. Its error says why the schema does not fit T.
	NewDecoder func(writer *Schema) (format.Decoder[T], error)
	// NewEncoder returns an encoder of messages that follow a schema. Its error says why the schema does not fit T.
	NewEncoder func(*Schema) (format.Encoder[T], error)
}

// Misfits gathers the fields in which a schema and a Go type disagree.
type Misfits struct{ found []string }

// maxMisfits is how many fields an error names.
const maxMisfits = 40

// Add notes a field by its path, which is empty for the whole record.
func (m *Misfits) Add(path, reason string, args ...any) {
	reason = fmt.Sprintf(reason, args...)
	if path != "" {
		reason = fmt.Sprintf("field %.200s: %s", strings.TrimPrefix(path, "."), reason)
	}
	m.found = append(m.found, reason)
}

// Err returns an error that names the fields, or nil if there are none.
func (m *Misfits) Err(t reflect.Type) error {
	if len(m.found) == 0 {
		return nil
	}
	message := fmt.Sprintf("the schema does not fit %v: %s", t, strings.Join(m.found[:min(len(m.found), maxMisfits)], "; "))
	if len(m.found) > maxMisfits {
		message += fmt.Sprintf("; and %d more", len(m.found)-maxMisfits)
	}
	return errors.New(message)
}
