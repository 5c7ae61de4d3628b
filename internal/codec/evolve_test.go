package codec

import (
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func converts[Old, T any](t *testing.T, old Old, want T, changes string) {
	t.Helper()
	c, err := NewConversion(schemaOf[Old](), must(For[T]()).Schema())
	if err != nil {
		t.Fatal(err)
	}
	data := must(c.Append([]byte("x"), encoded(old)))
	if got := decoded[T](t, data[1:]); !reflect.DeepEqual(got, want) || string(data) != "x"+string(encoded(want)) {
		t.Errorf("%#v became %#v, as %x", old, got, data)
	}
	if got := strings.Join(c.Changes(), ", "); got != changes || c.Identical() != (changes == "") {
		t.Errorf("the changes are %q, want %q", got, changes)
	}
}

func misfit[Old, T any]() error {
	_, err := NewConversion(schemaOf[Old](), schemaOf[T]())
	return err
}

func TestFieldsMatchByName(t *testing.T) {
	type before struct {
		ID    string
		Cents int32
		Notes map[string]*tree
		Seen  time.Time
	}
	type after struct {
		Seen  time.Time
		Total int64 `weir:"was=Cents"`
		Tags  [2]float32
		ID    string
	}
	at := time.Unix(9, 0).UTC()
	converts(t, before{"a", -5, map[string]*tree{"n": {Name: "x"}}, at}, after{Seen: at, Total: -5, ID: "a"},
		"fields of the value reordered, field Cents renamed to Total, field Total widened from int32 to int64, field Tags added, field Notes removed")
	converts(t, struct{}{}, struct{ A, B int }{}, "field A added, field B added")

	type grown struct {
		Next *grown
		N    int
	}
	converts(t, link{&link{&link{}}}, grown{Next: &grown{Next: &grown{}}}, "field N added")
	type pruned struct{ Name string }
	converts(t, tree{"a", []tree{{Name: "b"}}, nil}, pruned{"a"}, "field Children removed, field ByName removed")
}

func TestEveryFieldCanBeRemoved(t *testing.T) {
	converts(t, struct{ A int }{1}, struct{ B int }{}, "field B added, field A removed")
	converts(t, []struct{ A string }{{"a"}, {"b"}}, []struct{}{{}, {}}, "field [].A removed")
}

func TestRemovedNamesFieldsAtEveryDepth(t *testing.T) {
	type holder[T any] struct {
		Plain   T
		Pointer *T
		Lists   [][2]T
		Map     map[string][]*T
	}
	type before struct{ ID, Cents int }
	type after struct{ ID, Total int }
	for _, c := range []struct {
		from, to *Schema
		want     string
	}{
		{schemaOf[holder[before]](), schemaOf[holder[after]](), "Plain.Cents Pointer.Cents Lists.Cents Map.Cents"},
		{schemaOf[[]map[int]before](), schemaOf[[]map[int]after](), "Cents"},
		{schemaOf[holder[before]](), schemaOf[struct{ Plain before }](), "Pointer Lists Map"},
		{schemaOf[tree](), schemaOf[tree](), ""},
	} {
		if got := strings.Join(must(NewConversion(c.from, c.to)).Removed(), " "); got != c.want {
			t.Errorf("from %s it removes %q, want %q", c.from.Describe(), got, c.want)
		}
	}
}

func TestARenameHappensOnce(t *testing.T) {
	type plain struct{ A, B int }
	type swapped struct {
		A int `weir:"was=B"`
		B int `weir:"was=A"`
	}
	converts(t, plain{1, 2}, swapped{2, 1}, "fields of the value reordered, field B renamed to A, field A renamed to B")
	converts(t, swapped{2, 1}, swapped{2, 1}, "")
	converts(t, swapped{2, 1}, plain{2, 1}, "")

	type reused struct {
		Old int `weir:"was=A"`
		A   string
	}
	converts(t, struct{ A int }{1}, reused{Old: 1}, "field A renamed to Old, field A added")
	converts(t, reused{1, "a"}, reused{1, "a"}, "")
	wantError(t, misfit[plain, struct {
		B int `weir:"was=A"`
	}](), "field B", "both are stored")
}

func TestNumbersWiden(t *testing.T) {
	converts(t, []byte{200}, []int16{200}, "field [] widened from uint8 to int16")
	converts(t, [1]byte{200}, [1]uint64{200}, "field [] widened from uint8 to uint64")
	converts(t, uint32(math.MaxUint32), int64(math.MaxUint32), "the value widened from uint32 to int64")
	converts(t, float32(0.1), float64(float32(0.1)), "the value widened from float32 to float64")
	converts(t, complex64(1-2i), 1-2i, "the value widened from complex64 to complex128")
	converts(t, map[uint8]bool{100: true, 129: false}, map[int16]bool{100: true, 129: false}, "field [key] widened from uint8 to int16")
}

func TestOtherChangesAreRefused(t *testing.T) {
	type item[T any] struct{ Price T }
	type order[T any] struct{ Items []item[T] }
	wantError(t, misfit[order[int64], order[string]](), "field Items[].Price was int64 and is now string")
	wantError(t, misfit[int64, int32](), "was int64 and is now int32")
	wantError(t, misfit[int8, uint64](), "was int8")
	wantError(t, misfit[uint64, int64](), "was uint64")
	wantError(t, misfit[int32, float64](), "was int32")
	wantError(t, misfit[string, []byte](), "was string")
	wantError(t, misfit[*int, int](), "was *int64")
	wantError(t, misfit[[2]int, [3]int](), "was [2]int64")
	wantError(t, misfit[big.Int, netip.Addr](), "was big.Int and is now netip.Addr")
	wantError(t, misfit[code, ticket](), "was code and is now ticket")
	wantError(t, misfit[*timestamppb.Timestamp, *durationpb.Duration](), "google.protobuf.Duration")
	wantError(t, misfit[map[struct{ A, B int }]int, map[struct{ A int }]int](), "merge")
}

func TestRouteTakesTheClosestSchema(t *testing.T) {
	type v0 struct{ ID, Cents int32 }
	type v1 struct{ ID, Cents, Tax int64 }
	type v2 struct {
		ID    int64
		Price string
	}
	type v3 struct {
		ID          int64
		Price, Note string
	}
	olds := []*Schema{schemaOf[string](), schemaOf[v1]()}
	for _, c := range []struct {
		stored *Schema
		via    int
	}{
		{schemaOf[string](), 0},
		{schemaOf[v1](), 1}, // It would also convert directly, and lose its money.
		{schemaOf[v0](), 1},
		{schemaOf[v2](), Direct}, // It was migrated before.
		{schemaOf[v3](), Direct},
	} {
		if via, _, err := Route(c.stored, schemaOf[v3](), olds); via != c.via || err != nil {
			t.Errorf("%s goes by %d, %v; want %d", c.stored.Describe(), via, err, c.via)
		}
	}
	if via, _, _ := Route(schemaOf[v1](), schemaOf[v1](), olds); via != Direct {
		t.Error("a function that keeps the type would run at every restore")
	}
	type whole struct{ Sums struct{ A, B, C int } }
	type some struct{ Sums struct{ A int } }
	if via, _, _ := Route(schemaOf[whole](), schemaOf[struct{ Total int }](), []*Schema{schemaOf[some]()}); via != 0 {
		t.Error("losing a whole struct passes for less than losing two of its fields")
	}
	_, _, err := Route(schemaOf[bool](), schemaOf[int](), olds)
	wantError(t, err, "was bool and is now int64")
}

func TestNumberFollowsAPath(t *testing.T) {
	type cart struct {
		Items []string
		Total *float32
		Count uint8
		Last  *cart
	}
	type loop *loop
	data := encoded(cart{[]string{"a"}, new(float32(1.5)), 200, &cart{Count: 7}})
	for path, want := range map[string]float64{"Total": 1.5, "Count": 200, "Last.Count": 7, "Last.Total": 0, "Last.Last.Count": 0} {
		if got := must(schemaOf[cart]().Number(strings.Split(path, "."))(data)); got != want {
			t.Errorf("%s is %v, want %v", path, got, want)
		}
	}
	for _, path := range [][]string{nil, {"Items"}, {"Price"}, {"Count", "Count"}} {
		if schemaOf[cart]().Number(path) != nil || schemaOf[loop]().Number(path) != nil {
			t.Errorf("%v leads to a number", path)
		}
	}
	_, err := schemaOf[cart]().Number([]string{"Count"})(data[:4])
	wantError(t, err, "ends too soon")
}
