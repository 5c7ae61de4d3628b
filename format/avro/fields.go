package avro

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/weirstream/weir/format/schema"
)

var (
	timeType        = reflect.TypeFor[time.Time]()
	durationType    = reflect.TypeFor[time.Duration]()
	textMarshaler   = reflect.TypeFor[encoding.TextMarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
)

func readsText(t reflect.Type) bool  { return reflect.PointerTo(t).Implements(textUnmarshaler) }
func writesText(t reflect.Type) bool { return reflect.PointerTo(t).Implements(textMarshaler) }

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func isByteArray(t reflect.Type, size int) bool {
	return t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8 && t.Len() == size
}

func isSigned(t reflect.Type) bool   { return reflect.Int <= t.Kind() && t.Kind() <= reflect.Int64 }
func isUnsigned(t reflect.Type) bool { return reflect.Uint <= t.Kind() && t.Kind() <= reflect.Uint64 }
func isFloat(t reflect.Type) bool    { return t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64 }

func valueAt(t reflect.Type, p unsafe.Pointer) reflect.Value { return reflect.NewAt(t, p).Elem() }

// place is where a value is in a record, and what the tag of its field says of it.
type place struct {
	path             string
	logical          string
	precision, scale int
}

func (at place) element() place {
	at.path += "[]"
	return at
}

// assume returns a plain integer's node with the logical type that the tag gives it.
func (at place) assume(n *node) *node {
	if n.logical != "" || !n.isInteger() || instantUnits[at.logical]+clockUnits[at.logical] == 0 {
		return n
	}
	return &node{kind: n.kind, logical: at.logical}
}

// field is a field of a struct. Its Offset counts from the start of the outermost struct.
type field struct {
	reflect.StructField
	place
	name    string
	aliases []string
	// fallback is the text of the default, or nil.
	fallback *string
}

// fieldsOf lists a struct's fields, and notes what is wrong with them.
func fieldsOf(t reflect.Type, path string, misfits *schema.Misfits) (fields []field) {
	for member := range t.Fields() {
		tag, tagged := member.Tag.Lookup("avro")
		jsonTag := member.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		jsonName, _, _ := strings.Cut(jsonTag, ",")
		if jsonTag != "-" {
			name = cmp.Or(name, jsonName)
		}
		switch {
		case tag == "-" || !tagged && jsonTag == "-":
		case member.Anonymous && name == "" && member.Type.Kind() == reflect.Struct && !readsText(member.Type):
			for _, inner := range fieldsOf(member.Type, path, misfits) {
				inner.Offset += member.Offset
				fields = append(fields, inner)
			}
		case member.Anonymous && name == "" && member.Type.Kind() == reflect.Pointer:
			misfits.Add(path+"."+member.Name, "it is an embedded pointer: embed the struct itself, or name the field in a tag")
		case member.IsExported():
			f := field{StructField: member, name: cmp.Or(name, member.Name)}
			f.path = path + "." + f.name
			if err := f.setOptions(options); err != nil {
				misfits.Add(f.path, "%v", err)
			}
			fields = append(fields, f)
		}
	}
	return fields
}

var decimalOption = regexp.MustCompile(`decimal\((\d{1,4}), ?(\d{1,4})\)`)

func (f *field) setOptions(options string) error {
	options, fallback, hasDefault := strings.Cut(options, "default=")
	if digits := decimalOption.FindStringSubmatch(options); digits != nil {
		f.logical, options = decimalType, strings.Replace(options, digits[0], "", 1)
		f.precision, _ = strconv.Atoi(digits[1]) // The pattern lets only numbers through.
		f.scale, _ = strconv.Atoi(digits[2])
	}
	for option := range strings.SplitSeq(options, ",") {
		alias, isAlias := strings.CutPrefix(option, "alias=")
		switch {
		case isAlias:
			f.aliases = append(f.aliases, alias)
		case option == uuidType || instantUnits[option]+clockUnits[option] > 0:
			f.logical = option
		case option != "":
			return fmt.Errorf("its avro tag has the unknown option %q", option)
		}
	}
	if !hasDefault {
		return nil
	}
	f.fallback = &fallback
	return f.setDefault(reflect.New(f.Type).UnsafePointer())
}

// setDefault gives a zero variable the field's default.
func (f *field) setDefault(p unsafe.Pointer) error {
	t, text := f.Type, []byte(*f.fallback)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.String || readsText(t) {
		text, _ = json.Marshal(*f.fallback) // A string always marshals.
	}
	if err := json.Unmarshal(text, reflect.NewAt(f.Type, p).Interface()); err != nil {
		return fmt.Errorf("its default is no %v: %w", f.Type, err)
	}
	return nil
}

// match returns the struct's field for each of a schema's names, or nil; and the fields that are left over.
// An exact name comes before one that is spelled in another way, and that before an alias.
func match(names []string, fields []field) (matched []*field, left []field) {
	matched, left = make([]*field, len(names)), slices.Clone(fields)
	plain := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	for _, answersTo := range []func(field, string) bool{
		func(f field, name string) bool { return f.name == name },
		func(f field, name string) bool { return plain(f.name) == plain(name) },
		func(f field, name string) bool { return slices.Contains(f.aliases, name) },
	} {
		for i, name := range names {
			found := slices.IndexFunc(left, func(f field) bool { return answersTo(f, name) })
			if matched[i] == nil && found >= 0 {
				matched[i] = new(left[found])
				left = slices.Delete(left, found, found+1)
			}
		}
	}
	return matched, left
}

// matchRecord is match for a record's fields.
func matchRecord(record *node, t reflect.Type, path string, misfits *schema.Misfits) (matched []*field, left []field) {
	var names []string
	for _, f := range record.fields {
		names = append(names, f.name)
	}
	fields := fieldsOf(t, path, misfits)
	for i, f := range fields {
		if slices.ContainsFunc(fields[:i], func(other field) bool { return other.name == f.name }) {
			misfits.Add(f.path, "%v has two fields of that name: rename one in its tag", t)
		}
	}
	return match(names, fields)
}

// matchUnion returns the field for each branch, if t is a struct that stands for a union of several types:
// each of its fields is a pointer, and is named as one of the branches is. Otherwise it returns nil.
func matchUnion(union *node, t reflect.Type, path string) []*field {
	if t.Kind() != reflect.Struct || len(union.branches) < 2 || len(union.branches) == 2 && union.nullBranch() >= 0 {
		return nil
	}
	var names []string
	for _, branch := range union.branches {
		names = append(names, cmp.Or(branch.name, branch.kind))
	}
	var misfits schema.Misfits
	fields := fieldsOf(t, path, &misfits)
	matched, left := match(names, fields)
	notPointer := func(f field) bool { return f.Type.Kind() != reflect.Pointer }
	if len(fields) == 0 || len(left) > 0 || slices.ContainsFunc(fields, notPointer) || misfits.Err(t) != nil {
		return nil
	}
	return matched
}

// sameShape reports whether a record, an array or a map is the same kind of thing in Go.
func sameShape(n *node, t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct:
		return n.kind == "record" && !readsText(t)
	case reflect.Slice:
		return n.kind == "array"
	case reflect.Map:
		return n.kind == "map" && t.Key().Kind() == reflect.String
	}
	return false
}

// pairing is a record and a struct that a plan has been made for.
type pairing struct {
	record *node
	t      reflect.Type
}

// noteMisfit notes that no value of a schema's type can be held by a Go type.
func noteMisfit(misfits *schema.Misfits, n *node, t reflect.Type, at place) {
	advice := ""
	if t == timeType && n.isInteger() && n.logical == "" {
		advice = `: say what it counts, as in avro:",timestamp-millis"`
	}
	misfits.Add(at.path, "it is %v in the schema, and %v in Go%s", n, t, advice)
}
