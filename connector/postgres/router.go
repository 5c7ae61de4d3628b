package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/weirstream/weir/connector/postgres/internal/catalog"
)

var timeType = reflect.TypeFor[time.Time]()

// keyedFieldsOf lists a row's fields, with those of the key columns marked.
func keyedFieldsOf(row reflect.Type, key []string) ([]catalog.Field, error) {
	fields, err := catalog.FieldsOf(row)
	if err != nil {
		return nil, err
	}
	return fields, markKey(fields, key)
}

// markKey marks the fields of the key columns.
func markKey(fields []catalog.Field, key []string) error {
	if len(key) == 0 {
		return errors.New("the sink has no key: name the columns of the table's primary key or unique index")
	}
	for _, column := range key {
		i := slices.IndexFunc(fields, func(f catalog.Field) bool { return f.GoesTo(column) })
		if i < 0 {
			var names []string
			for _, f := range fields {
				names = append(names, cmp.Or(f.Column, f.Name))
			}
			return fmt.Errorf("no field goes to the key column %q: the record has %s", column, strings.Join(names, ", "))
		}
		if mixerOf(fields[i].Type) == nil {
			return fmt.Errorf("field %s is a %s, which can be no key: use a boolean, an integer, a string, a time or bytes",
				fields[i].Name, fields[i].Type)
		}
		fields[i].Key = true
	}
	return nil
}

// router returns a function that gives the same number to any two records whose
// keys the server may find equal. Giving it to others too costs only balance.
func router[T any](fields []catalog.Field) func(T) uint64 {
	key := slices.DeleteFunc(slices.Clone(fields), func(f catalog.Field) bool { return !f.Key })
	mixers := make([]mixer, len(key))
	for i, f := range key {
		mixers[i] = mixerOf(f.Type)
	}
	return func(record T) (hash uint64) {
		row := reflect.ValueOf(&record).Elem()
		for i, mixer := range mixers {
			hash = mixer(hash, row.FieldByIndex(key[i].Index))
		}
		return hash
	}
}

// mixer adds a value to a hash.
type mixer func(hash uint64, v reflect.Value) uint64

func mix(hash, word uint64) uint64 { return hash*1099511628211 + word }

// mixerOf returns nil for a type that can be no key.
func mixerOf(t reflect.Type) mixer {
	switch zero := reflect.Zero(t); {
	case t == timeType, t.Kind() == reflect.Bool:
		// The column decides which times are equal: a date keeps only the day.
		return func(hash uint64, _ reflect.Value) uint64 { return hash }
	case zero.CanInt():
		return func(hash uint64, v reflect.Value) uint64 { return mix(hash, uint64(v.Int())) }
	case zero.CanUint():
		return func(hash uint64, v reflect.Value) uint64 { return mix(hash, v.Uint()) }
	case t.Kind() == reflect.String:
		return mixText
	case (t.Kind() == reflect.Array || t.Kind() == reflect.Slice) && t.Elem().Kind() == reflect.Uint8:
		return func(hash uint64, v reflect.Value) uint64 {
			for _, b := range v.Bytes() {
				hash = mix(hash, uint64(b))
			}
			return hash
		}
	}
	return nil
}

// mixText ignores case, accents, punctuation, spaces, zeros and a number's exponent. That is
// how spellings of one value differ in uuid, citext, char and numeric columns, and under loose collations.
func mixText(hash uint64, v reflect.Value) uint64 {
	var beforeLetter uint64
	var hasDigit, hasLetter, isScientific bool
	for _, r := range plainLetters(v.String()) {
		switch {
		case unicode.IsLetter(r):
			r = unicode.ToLower(r)
			isScientific = r == 'e' && hasDigit && !hasLetter
			beforeLetter, hasLetter = hash, true
		case unicode.IsDigit(r):
			hasDigit = true
		default:
			continue
		}
		if r != '0' {
			hash = mix(hash, uint64(r))
		}
	}
	if isScientific {
		return beforeLetter
	}
	return hash
}

// respell replaces the letters that collations take for others, and that Unicode does not decompose.
var respell = strings.NewReplacer("ß", "ss", "æ", "ae", "œ", "oe", "ø", "o", "ł", "l", "đ", "d", "ð", "d", "ħ", "h", "ı", "i", "ς", "σ")

// plainLetters parts letters from their accents, which then count as no letters.
func plainLetters(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
		return text
	}
	return respell.Replace(strings.ToLower(norm.NFKD.String(text)))
}
