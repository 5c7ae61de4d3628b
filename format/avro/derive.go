package avro

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	lib "github.com/twmb/avro"

	"github.com/weirstream/weir/format/schema"
)

// deriver makes the schema of a Go type. The library's own knows neither json tags nor decimal types.
type deriver struct {
	namespace string
	misfits   schema.Misfits
	// names has the name of each type that has been defined, and taken counts the uses of each name.
	names map[reflect.Type]string
	taken map[string]int
}

func derive(t reflect.Type, namespace string) (*schema.Schema, error) {
	d := deriver{namespace: namespace, names: map[reflect.Type]string{}, taken: map[string]int{}}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	root := d.node(t, place{})
	if err := d.misfits.Err(t); err != nil {
		return nil, err
	}
	parsed, err := root.Schema()
	if err != nil {
		return nil, fmt.Errorf("%v gives no valid Avro schema: check the names in its tags: %w", t, err)
	}
	return &schema.Schema{Text: parsed.String()}, nil
}

// plainKind returns the primitive type that holds every value of a Go type, or "".
func plainKind(t reflect.Type) string {
	switch {
	case t == timeType:
		return "long"
	case writesText(t) || t.Kind() == reflect.String:
		return "string"
	case isBytes(t):
		return "bytes"
	case isSigned(t) && t.Size() <= 4 && t.Kind() != reflect.Int || isUnsigned(t) && t.Size() <= 2:
		return "int"
	case isSigned(t) || isUnsigned(t):
		return "long"
	}
	return map[reflect.Kind]string{reflect.Bool: "boolean", reflect.Float32: "float", reflect.Float64: "double"}[t.Kind()]
}

func (d *deriver) node(t reflect.Type, at place) lib.SchemaNode {
	kind := plainKind(t)
	switch {
	case t.Kind() == reflect.Pointer:
		return lib.SchemaNode{Type: "union", Branches: []lib.SchemaNode{{Type: "null"}, d.node(t.Elem(), at)}}
	case kind == "" && t.Kind() == reflect.Slice:
		return lib.SchemaNode{Type: "array", Items: new(d.node(t.Elem(), at.element()))}
	case kind == "" && t.Kind() == reflect.Map && t.Key().Kind() == reflect.String:
		return lib.SchemaNode{Type: "map", Values: new(d.node(t.Elem(), at.element()))}
	case at.logical == decimalType:
		return lib.SchemaNode{Type: "bytes", LogicalType: decimalType, Precision: at.precision, Scale: at.scale}
	case at.logical == uuidType || t.Name() == "UUID" && isByteArray(t, 16):
		return lib.SchemaNode{Type: "string", LogicalType: uuidType}
	case at.logical == "date" || at.logical == "time-millis":
		return lib.SchemaNode{Type: "int", LogicalType: at.logical}
	case at.logical != "" || t == timeType:
		return lib.SchemaNode{Type: "long", LogicalType: cmp.Or(at.logical, "timestamp-micros")}
	case kind != "":
		return lib.SchemaNode{Type: kind}
	case d.names[t] != "":
		return lib.SchemaNode{Type: d.names[t]}
	case t.Kind() == reflect.Array && isByteArray(t, t.Len()):
		return lib.SchemaNode{Type: "fixed", Name: d.name(t, "Bytes"+strconv.Itoa(t.Len())), Namespace: d.namespace, Size: t.Len()}
	case t.Kind() == reflect.Struct:
		return d.record(t, at.path)
	}
	d.misfits.Add(at.path, `Avro has no type for a %v: change it, or tag it avro:"-"`, t)
	return lib.SchemaNode{}
}

// name gives a type a name that no other has. A generic type's name is without its arguments.
func (d *deriver) name(t reflect.Type, unnamed string) string {
	name, _, _ := strings.Cut(cmp.Or(t.Name(), unnamed), "[")
	d.taken[name]++
	if uses := d.taken[name]; uses > 1 {
		name += "_" + strconv.Itoa(uses)
	}
	d.names[t] = name
	return name
}

func (d *deriver) record(t reflect.Type, path string) lib.SchemaNode {
	record := lib.SchemaNode{Type: "record", Name: d.name(t, "Record"), Namespace: d.namespace}
	fields := fieldsOf(t, path, &d.misfits)
	if len(fields) == 0 && t.Size() > 0 {
		d.misfits.Add(path, "%v has no field to write: export its fields", t)
	}
	for _, f := range fields {
		derived := lib.SchemaField{Name: f.name, Aliases: f.aliases, Type: d.node(f.Type, f.place), HasDefault: f.Type.Kind() == reflect.Pointer}
		if f.fallback != nil {
			if err := setDefault(&derived, f); err != nil {
				d.misfits.Add(f.path, "its default cannot be put in a schema: %v", err)
			}
		}
		record.Fields = append(record.Fields, derived)
	}
	return record
}

// setDefault spells a field's default as a schema does, by having the library read what a writer makes of it.
func setDefault(derived *lib.SchemaField, f field) error {
	t := f.Type
	if branches := derived.Type.Branches; branches != nil {
		branches[0], branches[1], t = branches[1], branches[0], t.Elem() // A union's default is of its first type.
	}
	alone := deriver{names: map[reflect.Type]string{}, taken: map[string]int{}}
	f.Type = t
	described := alone.node(t, f.place)
	n, err := definitions{}.link(&described, "")
	if err != nil {
		return err
	}
	planner, e, value := newWritePlanner(), &encoder{}, reflect.New(t).UnsafePointer()
	write := planner.plan(n, t, f.place)
	if err := cmp.Or(planner.misfits.Err(t), f.setDefault(value)); err != nil {
		return err
	}
	encoded := write(e, nil, value)
	if e.err != nil {
		return e.take()
	}
	plain := lib.SchemaNode{Type: described.Type}
	if described.LogicalType == "" {
		plain = described
	}
	parsed, err := plain.Schema()
	if err != nil {
		return err
	}
	derived.HasDefault = true
	_, err = parsed.Decode(encoded, &derived.Default)
	return err
}
