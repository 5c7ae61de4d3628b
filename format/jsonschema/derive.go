package jsonschema

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/format/schema"
)

// node is a derived schema. The zero one allows anything.
type node struct {
	Draft string `json:"$schema,omitempty"`
	Title string `json:"title,omitempty"`
	// Type is a name, or a list of one and "null".
	Type       any              `json:"type,omitempty"`
	Format     string           `json:"format,omitempty"`
	Items      *node            `json:"items,omitempty"`
	Properties map[string]*node `json:"properties,omitempty"`
	// Others is false for a struct, since a registry lets only a closed object gain properties. For a map it is the values' node.
	Others   any      `json:"additionalProperties,omitempty"`
	Required []string `json:"required,omitempty"`
}

var timeType = reflect.TypeFor[time.Time]()

func has[I any](t reflect.Type) bool { return reflect.PointerTo(t).Implements(reflect.TypeFor[I]()) }

// kindOf returns JSON's name for the values of a type that is no pointer, or "" if the type itself decides.
func kindOf(t reflect.Type) string {
	switch kind := t.Kind(); {
	case has[json.Marshaler](t) || has[json.Unmarshaler](t) || kind == reflect.Interface:
		return ""
	case t == reflect.TypeFor[json.Number]():
		return "number"
	case has[encoding.TextMarshaler](t) || kind == reflect.String || kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "string"
	case kind == reflect.Bool:
		return "boolean"
	case kind == reflect.Float32 || kind == reflect.Float64:
		return "number"
	case kind == reflect.Slice || kind == reflect.Array:
		return "array"
	case kind == reflect.Struct || kind == reflect.Map:
		return "object"
	}
	return "integer"
}

func hasOption(f format.Field, option string) bool {
	return slices.Contains(strings.Split(f.Tag.Get("json"), ",")[1:], option)
}

func withoutPointers(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// deriver makes the schema of a Go type.
type deriver struct {
	// time is the node of a time, as the format's options have it written.
	time node
}

func derive[T any](options []format.Option) (*schema.Schema, error) {
	encodeTime, err := format.JSON[time.Time](options...).NewEncoder()
	if err != nil {
		return nil, err
	}
	instant, d := time.Unix(1, 0).UTC(), deriver{node{Type: "number"}}
	sample, err := encodeTime(nil, &instant)
	if err != nil {
		return nil, err
	}
	if string(sample) == `"`+instant.Format(time.RFC3339)+`"` {
		d.time = node{Type: "string", Format: "date-time"}
	} else if sample[0] == '"' {
		d.time = node{Type: "string"}
	}
	t := withoutPointers(reflect.TypeFor[T]())
	root := d.node(t, nil)
	root.Draft, root.Title = "http://json-schema.org/draft-07/schema#", t.Name()
	text, err := json.Marshal(root)
	return &schema.Schema{Text: string(text)}, err
}

// node leaves a type open where it is within itself. Outer holds the types that it is within.
func (d deriver) node(declared reflect.Type, outer []reflect.Type) *node {
	t := withoutPointers(declared)
	kind := kindOf(t)
	n := &node{Type: kind}
	switch {
	case t == timeType:
		*n = d.time
	case kind == "" || slices.Contains(outer, t):
		return &node{}
	case kind == "array":
		n.Items = d.node(t.Elem(), append(outer, t))
	case kind == "object" && t.Kind() == reflect.Map:
		n.Others = d.node(t.Elem(), append(outer, t))
	case kind == "object":
		n.Properties, n.Others = map[string]*node{}, false
		for _, f := range format.Fields(t, "json") {
			n.Properties[f.Key] = d.node(f.Type, append(outer, t))
			if hasOption(f, "string") {
				n.Properties[f.Key] = &node{}
			}
			if alwaysWritten(t, f) && f.Type.Kind() != reflect.Pointer {
				n.Required = append(n.Required, f.Key)
			}
		}
	}
	if declared != t || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		n.Type = []any{n.Type, "null"}
	}
	return n
}

// alwaysWritten is false for a field that is left out when it is empty, or when an embedded pointer is nil.
func alwaysWritten(t reflect.Type, f format.Field) bool {
	_, err := reflect.Zero(t).FieldByIndexErr(f.Index)
	return err == nil && !hasOption(f, "omitempty") && !hasOption(f, "omitzero")
}
