package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// twinValue is the value encoding of docs/reference/encoding.md, with no unsafe and no shapes.
func twinValue(dst []byte, v reflect.Value) []byte {
	switch k := v.Kind(); {
	case k == reflect.Bool && v.Bool():
		return append(dst, 1)
	case k == reflect.Bool, k == reflect.Struct && v.NumField() == 0, k == reflect.Array && v.Len() == 0:
		return append(dst, 0)
	case k == reflect.Uint8:
		return append(dst, byte(v.Uint()))
	case v.CanInt():
		return binary.AppendVarint(dst, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(dst, v.Uint())
	case v.CanFloat(), v.CanComplex():
		return must(binary.Append(dst, binary.LittleEndian, v.Interface()))
	case k == reflect.String:
		return append(binary.AppendUvarint(dst, uint64(v.Len())), v.String()...)
	case k == reflect.Array, k == reflect.Struct:
	case v.IsNil():
		return append(dst, 0)
	case k == reflect.Pointer:
		return twinValue(append(dst, 1), v.Elem())
	case k == reflect.Slice:
		dst = binary.AppendUvarint(dst, uint64(v.Len()+1))
	default:
		var entries [][]byte
		for key, value := range v.Seq2() {
			entries = append(entries, twinValue(twinValue(nil, key), value))
		}
		slices.SortFunc(entries, bytes.Compare)
		return append(binary.AppendUvarint(dst, uint64(v.Len()+1)), slices.Concat(entries...)...)
	}
	for _, part := range partsOf(v) {
		dst = twinValue(dst, part)
	}
	return dst
}

// twinKey is the encoding of a key that is not a bare string.
func twinKey(dst []byte, v reflect.Value) []byte {
	switch k := v.Kind(); {
	case k == reflect.Bool:
		return twinValue(dst, v)
	case v.CanInt():
		return binary.BigEndian.AppendUint64(dst, uint64(v.Int())+1<<63)
	case v.CanUint():
		return binary.BigEndian.AppendUint64(dst, v.Uint())
	case k == reflect.String:
		return append(dst, strings.ReplaceAll(v.String(), "\x00", "\x00\xff")+"\x00\x01"...)
	}
	for _, part := range partsOf(v) {
		if v.Kind() == reflect.Array && part.Kind() == reflect.Uint8 {
			dst = append(dst, byte(part.Uint()))
		} else {
			dst = twinKey(dst, part)
		}
	}
	return dst
}

func partsOf(v reflect.Value) (parts []reflect.Value) {
	if v.Kind() == reflect.Struct {
		for _, f := range v.Fields() {
			parts = append(parts, f)
		}
		return parts
	}
	for i := range v.Len() {
		parts = append(parts, v.Index(i))
	}
	return parts
}

var (
	keyLeaves   = []any{false, 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0), uint64(0), ""}
	valueLeaves = append([]any{float32(0), 0.0, complex64(0), 0i, tree{}}, keyLeaves...)
)

func randomType(rng *rand.Rand, depth int, key bool) reflect.Type {
	leaves, choices := valueLeaves, 7
	if key {
		leaves, choices = keyLeaves, 4
	}
	switch choice := rng.IntN(choices); {
	case depth == 0 || choice == 0:
		return reflect.TypeOf(leaves[rng.IntN(len(leaves))])
	case choice == 1:
		return reflect.ArrayOf(rng.IntN(4), randomType(rng, depth-1, key))
	case choice <= 3:
		fields := make([]reflect.StructField, rng.IntN(5))
		for i := range fields {
			fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: randomType(rng, depth-1, key)}
		}
		return reflect.StructOf(fields)
	case choice == 4:
		return reflect.PointerTo(randomType(rng, depth-1, false))
	case choice == 5:
		return reflect.SliceOf(randomType(rng, depth-1, false))
	}
	return reflect.MapOf(randomType(rng, 1, true), randomType(rng, depth-1, false))
}

func randomValue(rng *rand.Rand, t reflect.Type, depth int) reflect.Value {
	v := reflect.New(t).Elem()
	bits := rng.Uint64() >> rng.IntN(65)
	switch k := v.Kind(); {
	case k == reflect.Bool:
		v.SetBool(bits&1 == 1)
	case v.CanInt():
		v.SetInt(int64(bits) ^ -rng.Int64N(2))
	case v.CanUint():
		v.SetUint(bits)
	case v.CanFloat():
		v.SetFloat(math.Ldexp(rng.NormFloat64(), rng.IntN(100)))
	case v.CanComplex():
		v.SetComplex(complex(rng.NormFloat64(), rng.NormFloat64()))
	case k == reflect.String:
		letters := make([]string, []int{0, 1, 2, 3, 8, 130}[rng.IntN(6)])
		for i := range letters {
			letters[i] = []string{"\x00", "\x01", "a", "é"}[rng.IntN(4)]
		}
		v.SetString(strings.Join(letters, ""))
	case k == reflect.Array, k == reflect.Struct:
		for _, part := range partsOf(v) {
			part.Set(randomValue(rng, part.Type(), depth))
		}
	case depth == 0 || rng.IntN(5) == 0:
	case k == reflect.Pointer:
		v.Set(randomValue(rng, t.Elem(), depth-1).Addr())
	case k == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 0, 0))
		for range rng.IntN(4) {
			v.Set(reflect.Append(v, randomValue(rng, t.Elem(), depth-1)))
		}
	default:
		v.Set(reflect.MakeMap(t))
		for range rng.IntN(4) {
			v.SetMapIndex(randomValue(rng, t.Key(), 0), randomValue(rng, t.Elem(), depth-1))
		}
	}
	return v
}

func random[T any](rng *rand.Rand) T {
	return randomValue(rng, reflect.TypeFor[T](), 3).Interface().(T)
}

func TestValuesAgreeWithTheTwin(t *testing.T) {
	for seed := range uint64(1500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		typ := randomType(rng, 4, false)
		root, _, err := compile(typ, forValue)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		want := randomValue(rng, typ, 4)
		data := must(root.encode(nil, want.Addr().UnsafePointer(), 0))
		if twin := twinValue(nil, want); !bytes.Equal(data, twin) {
			t.Fatalf("seed %d: %#v is %x, and %x by the twin", seed, want, data, twin)
		}
		r, got := newReader(data), reflect.New(typ)
		root.decode(&r, got.UnsafePointer())
		if seed%100 == 0 {
			runtime.GC() // Frees whatever the decoder has hidden from the collector.
		}
		if err := r.finish(); err != nil || !reflect.DeepEqual(got.Elem().Interface(), want.Interface()) {
			t.Fatalf("seed %d: %#v came back as %#v, %v", seed, want, got.Elem(), err)
		}
		if zero := twinValue(nil, reflect.Zero(typ)); !bytes.Equal(zero, make([]byte, root.least)) {
			t.Fatalf("seed %d: the zero value is %x, not %d zeros", seed, zero, root.least)
		}

		stored := must(ParseSchema((&Schema{root}).String()))
		if text := must(stored.AppendJSON(nil, data)); !json.Valid(text) {
			t.Fatalf("seed %d: not JSON: %s", seed, text)
		}
		if c := must(NewConversion(stored, &Schema{root})); !c.Identical() || !bytes.Equal(must(c.Append(nil, data)), data) {
			t.Fatalf("seed %d: converting %s to itself changes it: %v", seed, typ, c.Changes())
		}
		if _, err := stored.AppendJSON(nil, data[:rng.IntN(len(data))]); err == nil {
			t.Fatalf("seed %d: a truncated value was read", seed)
		}
	}
}

func TestKeyPartsAgreeWithTheTwin(t *testing.T) {
	for seed := range uint64(1000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		typ := reflect.StructOf([]reflect.StructField{{Name: "K", Type: randomType(rng, 3, true)}})
		root, _, err := compile(typ, forKey)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		key, schema := randomValue(rng, typ, 0), &Schema{root}
		data := appendKeyParts(nil, root.keyParts(nil, 0), key.Addr().UnsafePointer())
		if twin := twinKey(nil, key); !bytes.Equal(data, twin) {
			t.Fatalf("seed %d: %#v is %x, and %x by the twin", seed, key, data, twin)
		}
		text := must(schema.AppendKeyJSON(nil, data))
		if want := must(json.Marshal(key.Interface())); !bytes.Equal(text, want) || !bytes.Equal(must(schema.ParseKeyJSON(nil, text)), data) {
			t.Fatalf("seed %d: %s shows as %s, or does not parse back", seed, want, text)
		}
	}
}

// batchAgrees covers the short cuts that Append and DecodeBatch take for some types.
func batchAgrees[T any](t *testing.T) {
	t.Helper()
	rng, c := rand.New(rand.NewPCG(1, 0)), must(For[T]())
	var data, twin []byte
	want, got := make([]T, 300), make([]T, 300)
	for i := range want {
		want[i], got[i] = random[T](rng), random[T](rng)
		data, twin = must(c.Append(data, &want[i])), twinValue(twin, reflect.ValueOf(want[i]))
		survive(t, want[i])
	}
	err := c.DecodeBatch(twin, got)
	if !bytes.Equal(data, twin) {
		t.Errorf("%T: the twin has other bytes", want)
	}
	clear(twin)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%T: the batch came back changed: %v", want, err)
	}
	wantError(t, c.DecodeBatch(data[:len(data)-1], got), "ends too soon")
	wantError(t, c.DecodeBatch(data, got[1:]), "goes on")
}

func TestBatchesAgreeWithTheTwin(t *testing.T) {
	batchAgrees[string](t)
	batchAgrees[int64](t)
	batchAgrees[uint64](t)
	batchAgrees[visit](t)
	batchAgrees[tree](t)
}

// A value on a stack moves when the stack grows, as it does deep in the decoder.
func TestValuesOnAMovingStack(t *testing.T) {
	type wide struct {
		Chain *link
		After [4]string
	}
	want := wide{After: [4]string{"a", "b", "c", "d"}}
	for range maxDepth {
		want.Chain = &link{want.Chain}
	}
	c, result := must(For[wide]()), make(chan wide)
	go func() {
		from := want
		data := must(c.Append(nil, &from))
		go func() {
			var to wide
			_ = c.Decode(data, &to)
			result <- to
		}()
	}()
	if got := <-result; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got.After)
	}
}
