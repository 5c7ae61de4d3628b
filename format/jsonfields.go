package format

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// namedField is a field that JSON has a name for. Its Index is the whole path through embedded structs.
type namedField struct {
	reflect.StructField
	name   string
	tagged bool
	// quoted says that the tag has the option "string".
	quoted bool
}

// namedFields returns a struct's fields by the rules of package json, in their order.
// Among fields of one name the least deeply embedded wins, and then the one with a tag. A tie has no winner.
func namedFields(t reflect.Type) []namedField { return fieldsByTag(t, "json") }

// Field is a field of a record. Its Index is the whole path through embedded structs.
type Field struct {
	reflect.StructField
	// Key is the field's name in the data.
	Key string
}

// Fields returns a struct's fields, in order, for a format with a tag of its own. A field is named by that
// tag, its json tag or its own name. The rules for "-" and for embedded structs are those of package json.
func Fields(t reflect.Type, tagKey string) (fields []Field) {
	for _, f := range fieldsByTag(t, tagKey) {
		fields = append(fields, Field{f.StructField, f.name})
	}
	return fields
}

func fieldsByTag(t reflect.Type, tagKey string) []namedField {
	candidates := appendCandidates(nil, t, tagKey, nil, nil)
	rank := func(f namedField) int {
		if f.tagged {
			return 2 * len(f.Index)
		}
		return 2*len(f.Index) + 1
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(f namedField) bool {
		return slices.ContainsFunc(candidates, func(other namedField) bool {
			return other.name == f.name && rank(other) <= rank(f) && !slices.Equal(other.Index, f.Index)
		})
	})
}

func appendCandidates(fields []namedField, t reflect.Type, tagKey string, path []int, outer []reflect.Type) []namedField {
	if slices.Contains(outer, t) {
		return fields
	}
	for field := range t.Fields() {
		jsonTag := field.Tag.Get("json")
		tag := cmp.Or(field.Tag.Get(tagKey), jsonTag)
		embedsStruct := field.Anonymous && withoutPointer(field.Type).Kind() == reflect.Struct
		if tag == "-" || !field.IsExported() && !embedsStruct {
			continue
		}
		name, options, _ := strings.Cut(tag, ",")
		if name == "" && jsonTag != "-" {
			name, _, _ = strings.Cut(jsonTag, ",")
		}
		if strings.ContainsFunc(name, isBarredFromTags) {
			name = ""
		}
		field.Index = slices.Concat(path, field.Index)
		if embedsStruct && name == "" {
			fields = appendCandidates(fields, withoutPointer(field.Type), tagKey, field.Index, append(outer, t))
			continue
		}
		fields = append(fields, namedField{field, cmp.Or(name, field.Name), name != "", slices.Contains(strings.Split(options, ","), "string")})
	}
	return fields
}

func isBarredFromTags(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(" !#$%&()*+-./:;<=>?@[]^_{|}~", r)
}

func withoutPointer(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// foldCase gives the same string for all names that [strings.EqualFold] finds equal.
func foldCase(name string) string {
	return strings.Map(func(r rune) rune {
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		return least
	}, name)
}
