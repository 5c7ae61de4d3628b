// Package jsonschema reads and writes JSON under the JSON Schemas of a schema registry. Messages are as [format.JSON] has them.
//
// A field is a misfit if the schema gives it a type that the Go type cannot hold, or the other way round when writing.
// An integer does not fit a float, which could lose its digits. Below allOf, anyOf and oneOf nothing is compared beforehand.
// A message that is written under another schema than the derived one is validated, and is an error if it breaks that schema.
// Messages that are read are not validated.
package jsonschema

import (
	"bytes"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"strings"

	lib "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/format/schema"
)

// Format is the format of JSON messages. Its own schema is derived from the type, in draft 7.
func Format[T any](options ...format.Option) schema.Format[T] {
	plain, t := format.JSON[T](options...), reflect.TypeFor[T]()
	own := func() (*schema.Schema, error) { return derive[T](options) }
	return schema.Format[T]{
		Language: schema.JSON,
		Own:      own,
		NewDecoder: func(writer *schema.Schema) (format.Decoder[T], error) {
			// A reader uses no patterns, so it need not refuse those that Go lacks.
			compiled, err := compile(writer, func(string) (lib.Regexp, error) { return regexp.Compile("") })
			if err != nil {
				return nil, err
			}
			if err := misfits(compiled, t, false); err != nil {
				return nil, err
			}
			return plain.NewDecoder()
		},
		NewEncoder: func(s *schema.Schema) (format.Encoder[T], error) {
			encode, err := plain.NewEncoder()
			if derived, _ := own(); err != nil || derived != nil && derived.Text == s.Text {
				return encode, err
			}
			compiled, err := compile(s, nil)
			if err != nil {
				return nil, err
			}
			return validating(encode, compiled), misfits(compiled, t, true)
		},
	}
}

func validating[T any](encode format.Encoder[T], s *lib.Schema) format.Encoder[T] {
	return func(dst []byte, record *T) ([]byte, error) {
		whole, err := encode(dst, record)
		if err != nil {
			return nil, err
		}
		value, err := lib.UnmarshalJSON(bytes.NewReader(whole[len(dst):]))
		if err != nil {
			return nil, err
		}
		if err := s.Validate(value); err != nil {
			_, causes, _ := strings.Cut(err.Error(), "\n")
			return nil, fmt.Errorf("it breaks the schema: %.1000s", strings.Join(strings.Fields(causes), " "))
		}
		return whole, nil
	}
}

// compile parses a schema. It loads nothing but the schema's references. With a nil engine, patterns are Go's.
func compile(s *schema.Schema, patterns lib.RegexpEngine) (*lib.Schema, error) {
	root := &url.URL{Scheme: "registry", Host: "schemas", Path: "/root"}
	compiler := lib.NewCompiler()
	compiler.DefaultDraft(lib.Draft7)
	compiler.UseLoader(lib.SchemeURLLoader{})
	compiler.UseRegexpEngine(patterns)
	for _, part := range s.All() {
		document, err := lib.UnmarshalJSON(strings.NewReader(part.Text))
		address := root
		if err == nil && part != s {
			address, err = root.Parse(part.Name)
		}
		if err == nil {
			err = compiler.AddResource(address.String(), document)
		}
		if err != nil {
			return nil, fmt.Errorf("the schema is not valid JSON Schema: %w", err)
		}
	}
	compiled, err := compiler.Compile(root.String())
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid JSON Schema: %.1000w", err)
	}
	return compiled, nil
}
