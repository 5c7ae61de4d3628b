package avro

import (
	"fmt"
	"strings"
	"time"

	lib "github.com/twmb/avro"

	"github.com/weirstream/weir/format/schema"
)

// node is a type in a schema. A name stands for the node that defines it, so nodes may form cycles.
type node struct {
	// kind is Avro's name for the type, such as "long" or "record".
	kind string
	// name is that of a record, enum or fixed, without its namespace.
	name string
	// logical is the logical type, or empty. Debezium's types are given as the standard ones that mean the same.
	logical          string
	precision, scale int

	size     int
	symbols  []string
	fields   []nodeField
	element  *node
	branches []*node
}

type nodeField struct {
	name string
	*node
	// parsed has the default.
	parsed *lib.SchemaField
}

const (
	decimalType = "decimal"
	uuidType    = "uuid"
	// scaledType is a record of a scale and an unscaled value. Debezium uses it for a numeric column that has no scale.
	scaledType = "variable-scale-decimal"

	day = 24 * time.Hour
)

// instantUnits and clockUnits have the logical types that count from 1970, and from midnight.
var (
	instantUnits = map[string]time.Duration{
		"date": day, "timestamp-millis": time.Millisecond, "timestamp-micros": time.Microsecond, "timestamp-nanos": time.Nanosecond,
		"local-timestamp-millis": time.Millisecond, "local-timestamp-micros": time.Microsecond, "local-timestamp-nanos": time.Nanosecond,
	}
	clockUnits = map[string]time.Duration{"time-millis": time.Millisecond, "time-micros": time.Microsecond}
)

// debeziumTypes has the logical type for each value of the property connect.name.
var debeziumTypes = map[string]string{
	"io.debezium.time.Date": "date", "io.debezium.time.Time": "time-millis",
	"io.debezium.time.MicroTime": "time-micros", "io.debezium.time.MicroDuration": "time-micros",
	"io.debezium.time.Timestamp": "timestamp-millis", "io.debezium.time.MicroTimestamp": "timestamp-micros",
	"io.debezium.time.NanoTimestamp": "timestamp-nanos", "io.debezium.data.Uuid": uuidType,
	"io.debezium.data.VariableScaleDecimal": scaledType,
}

func (n *node) String() string {
	switch {
	case n.logical == decimalType:
		return fmt.Sprintf("decimal(%d,%d)", n.precision, n.scale)
	case n.logical != "":
		return n.logical
	case n.kind == "fixed":
		return fmt.Sprintf("fixed(%d)", n.size)
	case n.kind == "union":
		return fmt.Sprint("union ", n.branches)
	}
	return strings.TrimSpace(n.kind + " " + n.name)
}

func (n *node) isInteger() bool { return n.kind == "int" || n.kind == "long" }

// nullBranch returns the index of a union's null, or -1.
func (n *node) nullBranch() int {
	for i, branch := range n.branches {
		if branch.kind == "null" {
			return i
		}
	}
	return -1
}

func parse(s *schema.Schema) (*node, error) {
	var cache lib.SchemaCache
	var parsed *lib.Schema
	for _, part := range s.All() {
		var err error
		parsed, err = cache.Parse(part.Text)
		if err != nil {
			return nil, fmt.Errorf("the schema is not valid Avro: %w", err)
		}
	}
	return definitions{}.link(parsed.Root(), "")
}

// definitions holds the named types that have been met, by their full names.
type definitions map[string]*node

func (defined definitions) link(from *lib.SchemaNode, namespace string) (n *node, err error) {
	n = &node{kind: from.Type, precision: from.Precision, scale: from.Scale, size: from.Size, symbols: from.Symbols}
	if from.OkLogicalType() {
		n.logical = from.LogicalType
	} else if name, ok := from.Props["connect.name"].(string); ok {
		n.logical = debeziumTypes[name]
	}
	switch n.kind {
	case "null", "boolean", "int", "long", "float", "double", "bytes", "string":
	case "array":
		n.element, err = defined.link(from.Items, namespace)
	case "map":
		n.element, err = defined.link(from.Values, namespace)
	case "union":
		n.branches = make([]*node, len(from.Branches))
		for i := 0; i < len(n.branches) && err == nil; i++ {
			n.branches[i], err = defined.link(&from.Branches[i], namespace)
		}
	case "record", "error", "enum", "fixed":
		err = defined.define(n, from)
	default:
		return defined.find(from.Type, namespace)
	}
	return n, err
}

func (defined definitions) define(n *node, from *lib.SchemaNode) error {
	namespace := from.Namespace
	n.name = from.Name
	if dot := strings.LastIndexByte(n.name, '.'); dot >= 0 {
		namespace, n.name = n.name[:dot], n.name[dot+1:]
	}
	defined[namespace+"."+n.name] = n
	if n.kind == "enum" || n.kind == "fixed" {
		return nil
	}
	n.kind = "record"
	for i := range from.Fields {
		parsed := &from.Fields[i]
		linked, err := defined.link(&parsed.Type, namespace)
		if err != nil {
			return err
		}
		n.fields = append(n.fields, nodeField{parsed.Name, linked, parsed})
	}
	if n.logical == scaledType && (len(n.fields) != 2 || n.fields[0].kind != "int" || n.fields[1].kind != "bytes") {
		n.logical = ""
	}
	return nil
}

func (defined definitions) find(name, namespace string) (*node, error) {
	for _, full := range []string{name, namespace + "." + name, "." + name} {
		if n, ok := defined[full]; ok {
			return n, nil
		}
	}
	return nil, fmt.Errorf("the schema uses the type %.200q before it defines that", name)
}

// encodedDefault returns the bytes of a field's default.
func (f nodeField) encodedDefault() ([]byte, error) {
	holder := lib.SchemaNode{Type: "record", Name: "weir.Default", Fields: []lib.SchemaField{*f.parsed}}
	alone, err := holder.Schema()
	if err != nil {
		return nil, err
	}
	return alone.Encode(map[string]any{})
}
