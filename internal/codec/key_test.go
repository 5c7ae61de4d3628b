package codec

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/keygroup"
)

type account struct {
	Tenant string
	open   bool
	Number int16
	ID     [2]byte
	Names  [2]string
}

func keySchemaOf[K comparable]() *Schema {
	return must(ParseSchema(must(KeyFor[K]()).Schema().String()))
}

// compareKeys is Go's own order, part by part.
func compareKeys(a, b reflect.Value) int {
	switch {
	case a.Kind() == reflect.Bool:
		return bytes.Compare(twinValue(nil, a), twinValue(nil, b))
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.Kind() == reflect.String:
		return cmp.Compare(a.String(), b.String())
	}
	return slices.CompareFunc(partsOf(a), partsOf(b), compareKeys)
}

func keysBehave[K comparable](t *testing.T) {
	t.Helper()
	rng, c, schema := rand.New(rand.NewPCG(2, 0)), must(KeyFor[K]()), keySchemaOf[K]()
	var last K
	for range 1000 {
		k := random[K](rng)
		v, data := reflect.ValueOf(k), c.Append(nil, k)
		twin := []byte(v.String())
		if v.Kind() != reflect.String {
			twin = twinKey(nil, v)
		}
		word, isWord := c.Word(k)
		switch {
		case !bytes.Equal(data, twin):
			t.Fatalf("%#v is %x, and %x by the twin", k, data, twin)
		case must(c.Decode(data)) != k:
			t.Fatalf("%#v does not come back", k)
		case c.Group(k) != keygroup.Of(data):
			t.Fatalf("%#v is not in the group of its bytes", k)
		case isWord != (v.CanInt() || v.CanUint()), isWord && (word != binary.BigEndian.Uint64(data) || c.FromWord(word) != k):
			t.Fatalf("%#v has the word %x, %v", k, word, isWord)
		case bytes.Compare(c.Append(nil, last), data) != compareKeys(reflect.ValueOf(last), v):
			t.Fatalf("the bytes of %#v and %#v are in another order than they", last, k)
		case !bytes.Equal(must(schema.ParseKeyJSON(nil, must(schema.AppendKeyJSON(nil, data)))), data):
			t.Fatalf("%#v does not come back from JSON", k)
		}
		last = k
	}
}

func TestKeysKeepOrderAndAgreeWithTheTwin(t *testing.T) {
	type name string
	for _, check := range []func(*testing.T){
		keysBehave[bool], keysBehave[string], keysBehave[name], keysBehave[time.Duration],
		keysBehave[int], keysBehave[int8], keysBehave[int16], keysBehave[int32],
		keysBehave[uint64], keysBehave[uint8], keysBehave[uint16], keysBehave[uint32],
		keysBehave[[8]byte], keysBehave[[2]int32], keysBehave[[2]string], keysBehave[struct{}], keysBehave[struct{ S string }],
		keysBehave[struct {
			A bool
			B string
			C int8
		}],
	} {
		check(t)
	}
}

func keyRefusal[K comparable]() error {
	_, err := KeyFor[K]()
	return err
}

func TestKeyRefusals(t *testing.T) {
	wantError(t, keyRefusal[float64](), "cannot be a key", "booleans, integers, strings")
	wantError(t, keyRefusal[struct{ User *string }](), "field User")
	wantError(t, keyRefusal[struct{ Day time.Time }](), "field Day", "UnixMicro")
	wantError(t, keyRefusal[any](), "cannot be a key")
	wantError(t, keyRefusal[[5000]int](), "4096 parts")
	wantError(t, keyRefusal[struct {
		A int `weir:"-"`
	}](), "field A", "merge")
}

func TestKeysAsUsersTypeThem(t *testing.T) {
	for text, want := range map[string]string{`bob`: "bob", `"apple"`: `"apple"`, `42`: "42", `"open`: `"open`, ` x `: " x ", `null`: "null", ``: ""} {
		if got := must(keySchemaOf[string]().ParseKey(text)); string(got) != want {
			t.Errorf("%s stands for %q, want %q", text, got, want)
		}
	}
	parse := func(s *Schema, text string) error {
		_, err := s.ParseKey(text)
		return err
	}
	type pair struct{ A, B int8 }
	wantError(t, parse(keySchemaOf[int8](), "128"), "must be int8")
	wantError(t, parse(keySchemaOf[uint](), "-1"), "must be uint64")
	wantError(t, parse(keySchemaOf[pair](), `{"A":1}`), "struct{A int8; B int8}")
	wantError(t, parse(keySchemaOf[pair](), `{"A":1,"C":2}`), `no field "C"`)
	wantError(t, parse(keySchemaOf[[2]byte](), `[1,2,3]`), "[2]uint8")
	wantError(t, parse(schemaOf[[]int](), `[1]`), "cannot be a key")
}

func TestSameKey(t *testing.T) {
	type pair struct{ A, B int32 }
	type renamed struct {
		A int64
		C int32 `weir:"was=B"`
	}
	for _, c := range []struct {
		stored, next *Schema
		same         bool
	}{
		{keySchemaOf[int32](), keySchemaOf[int64](), true},
		{keySchemaOf[pair](), keySchemaOf[renamed](), true},
		{keySchemaOf[int64](), keySchemaOf[int32](), false},
		{keySchemaOf[uint32](), keySchemaOf[int64](), false},
		{keySchemaOf[string](), keySchemaOf[struct{ S string }](), false},
		{keySchemaOf[[2]uint8](), keySchemaOf[[2]uint16](), false},
		{keySchemaOf[pair](), keySchemaOf[struct{ B, A int32 }](), false},
		{keySchemaOf[pair](), keySchemaOf[struct{ A int32 }](), false},
		{keySchemaOf[pair](), keySchemaOf[struct{ A, B, C int32 }](), false},
	} {
		if SameKey(c.stored, c.next) != c.same {
			t.Errorf("from %s to %s: want %v", c.stored.Describe(), c.next.Describe(), c.same)
		}
	}
	if !bytes.Equal(must(KeyFor[pair]()).Append(nil, pair{-1, -2}), must(KeyFor[renamed]()).Append(nil, renamed{-1, -2})) {
		t.Error("the same key has other bytes")
	}
}

func TestLongKeysHaveTheGroupOfTheirBytes(t *testing.T) {
	c := must(KeyFor[account]())
	for n := range 300 {
		k := account{Tenant: strings.Repeat("\x00", n), open: true}
		if data := c.Append(nil, k); c.Group(k) != keygroup.Of(data) || must(c.Decode(data)) != k {
			t.Fatalf("a key with %d zeros has another group, or does not come back", n)
		}
	}
}
