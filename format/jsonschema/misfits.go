package jsonschema

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	lib "github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/format/schema"
)

// comparison finds the fields in which a schema and a type disagree.
type comparison struct {
	schema.Misfits
	writing bool
	met     map[pairing]bool
}

type pairing struct {
	s *lib.Schema
	t reflect.Type
}

func misfits(s *lib.Schema, t reflect.Type, writing bool) error {
	c := &comparison{writing: writing, met: map[pairing]bool{}}
	c.compare(s, t, "")
	return c.Err(t)
}

func (c *comparison) compare(s *lib.Schema, t reflect.Type, path string) {
	t = withoutPointers(t)
	kind := kindOf(t)
	if s == nil || kind == "" || c.met[pairing{s, t}] {
		return
	}
	c.met[pairing{s, t}] = true
	c.compare(s.Ref, t, path)
	switch {
	case s.Types != nil && !c.fits(s.Types.ToStrings(), t, kind):
		c.Add(path, "it is %s in the schema, and %v in Go", strings.Join(s.Types.ToStrings(), " or "), t)
	case kind == "array":
		items, _ := s.Items.(*lib.Schema)
		c.compare(cmp.Or(items, s.Items2020), t.Elem(), path+"[]")
	case kind == "object" && t.Kind() == reflect.Map:
		values, _ := s.AdditionalProperties.(*lib.Schema)
		c.compare(values, t.Elem(), path+"[]")
	case kind == "object":
		c.compareFields(s, t, path)
	}
}

// fits reports whether a Go type can be written as one of a schema's types, or can read them all.
// What depends on the value, such as null or a fraction for an integer, is found in each message.
func (c *comparison) fits(types []string, t reflect.Type, kind string) bool {
	if c.writing {
		return slices.Contains(types, kind) || kind == "integer" && slices.Contains(types, "number")
	}
	return !slices.ContainsFunc(types, func(written string) bool {
		exact := written == "number" && kind == "integer" || written == "integer" && kind == "number" && t.Kind() == reflect.String
		return written != kind && written != "null" && !exact
	})
}

func (c *comparison) compareFields(s *lib.Schema, t reflect.Type, path string) {
	fields, names := format.Fields(t, "json"), slices.Sorted(maps.Keys(s.Properties))
	closed := s.AdditionalProperties == false && len(s.PatternProperties) == 0
	for _, f := range fields {
		property := s.Properties[f.Key]
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, f.Key) }); property == nil && i >= 0 && !c.writing {
			property = s.Properties[names[i]]
		}
		switch at := path + "." + f.Key; {
		case property != nil && !hasOption(f, "string"):
			c.compare(property, f.Type, at)
		case property != nil || !closed:
		case c.writing:
			c.Add(at, `the schema does not allow it: add it there, or tag it json:"-"`)
		case alwaysWritten(t, f) && f.Type.Kind() != reflect.Pointer:
			c.Add(at, `it is not in the schema: make it a pointer, or tag it json:",omitzero" to read it as zero`)
		}
	}
	for _, name := range s.Required {
		if c.writing && !slices.ContainsFunc(fields, func(f format.Field) bool { return f.Key == name }) {
			c.Add(path+"."+name, "the schema requires it, and it is not in the struct")
		}
	}
}
