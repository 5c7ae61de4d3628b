package codec

import (
	"encoding/json"
	"fmt"
	"strings"
)

const schemaVersion = 1

// Schema describes a stored value or key in full, with no need for its Go type. It never changes once made.
//
// It is stored as a JSON object with a "version" and a "type". Beside those, "messages" may hold a deflated
// FileDescriptorSet of its protobuf messages, which is left out past 12 KiB. A type has these members:
//
//   - "kind" is one of the kinds in docs/reference/encoding.md, or "cycle" where a type contains itself.
//   - "fields" are a struct's fields, each with a "name", a "type", and "was" if it has that tag.
//   - "elem", "key" and "len" are the type of the elements, the type of a map's keys, and an array's length.
//   - "name" is the full name of a protobuf message, or the name of a type that marshals itself.
//   - "up" says how many levels above a cycle its type is.
//   - "text" and "names" are a type's text form and an enumeration's names. A restore ignores them, as it
//     does "messages".
type Schema struct{ root *shape }

type storedSchema struct {
	Version int    `json:"version"`
	Type    *shape `json:"type"`
	// Messages is the result of packMessages.
	Messages []byte `json:"messages,omitempty"`
}

// String returns the schema as canonical JSON, which ParseSchema reads.
func (s *Schema) String() string { return s.marshal(nil) }

// WithMessages is [Schema.String] with the descriptors of the type's protobuf messages, which it takes to show
// those as JSON. They are large, so only the schemas of states have them.
func (s *Schema) WithMessages() string { return s.marshal(packMessages(s.root)) }

func (s *Schema) marshal(messages []byte) string {
	text, err := json.Marshal(storedSchema{schemaVersion, s.root, messages})
	if err != nil {
		panic(err) // A tree of strings and integers always marshals.
	}
	return string(text)
}

// ParseSchema reads the result of [Schema.String].
func ParseSchema(text string) (*Schema, error) {
	var stored storedSchema
	err := json.Unmarshal([]byte(text), &stored)
	switch {
	case stored.Version > schemaVersion:
		err = fmt.Errorf("it has version %d, and this release reads version %d; upgrade Weir", stored.Version, schemaVersion)
	case err != nil:
	case stored.Version != schemaVersion:
		err = fmt.Errorf("unknown version %d", stored.Version)
	default:
		err = stored.Type.seal()
	}
	if err != nil {
		return nil, fmt.Errorf("read schema: %w", err)
	}
	if stored.Messages != nil {
		unpackMessages(stored.Type, stored.Messages)
	}
	return &Schema{stored.Type}, nil
}

// Describe returns the schema much as Go would spell it, for messages.
func (s *Schema) Describe() string { return s.root.describe() }

func (s *shape) describe() string {
	switch s.Kind {
	case kindTime:
		return "time.Time"
	case kindBinary:
		return s.Name
	case kindProto:
		return "protobuf " + s.Name
	case kindArray:
		return fmt.Sprintf("[%d]%s", s.Len, s.Elem.describe())
	case kindPointer:
		return "*" + s.Elem.describe()
	case kindSlice:
		return "[]" + s.Elem.describe()
	case kindMap:
		return fmt.Sprintf("map[%s]%s", s.Key.describe(), s.Elem.describe())
	case kindStruct:
		fields := make([]string, len(s.Fields))
		for i, f := range s.Fields {
			fields[i] = f.Name + " " + f.Type.describe()
		}
		return "struct{" + strings.Join(fields, "; ") + "}"
	case kindCycle:
		return "(recursive)"
	}
	return s.Kind.String()
}
