package format

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// readCSV reads a file, giving the reader so many more lines each time that it asks for more. It returns the outcome of each record and reject.
func readCSV[T any](t *testing.T, text string, step int, options ...Option) (outcomes []string) {
	t.Helper()
	f, err := NewCSVFile[T](options...)
	must(t, err)
	for all, start, end := []byte(text), 0, 0; start < len(all); {
		var piece Piece
		var record T
		rest := MoreNow
		if end == len(all) {
			rest = NoMore
		}
		if start < end {
			piece, err = f.Read(all[start:end:end], rest, &record)
		}
		switch {
		case errors.As(err, new(UnreadableError)):
			return append(outcomes, outcome(record, err))
		case piece.Bytes == 0 && rest == NoMore:
			t.Fatalf("the reader asks for more at the end of %q", text)
		case piece.Bytes == 0:
			for range step {
				end = nextLine(all, lineEnd(all, end))
			}
		case piece.IsRecord || err != nil:
			outcomes = append(outcomes, outcome(record, err))
		}
		start, err = start+piece.Bytes, nil
	}
	return outcomes
}

func readsCSV[T any](t *testing.T, text string, want ...string) {
	t.Helper()
	for _, step := range []int{1, 1000} {
		got := readCSV[T](t, text, step)
		if !slices.EqualFunc(got, want, isOutcome) {
			t.Fatalf("%q gives\n%q, and should give\n%q", text, got, want)
		}
	}
}

func TestNumbersAreReadOrCalledAmbiguous(t *testing.T) {
	const unknown, point, comma DecimalMark = 0, '.', ','
	for _, test := range []struct {
		mark       DecimalMark
		cell, want string
	}{
		{unknown, "1.234", "ambiguous"}, {unknown, "1,234", "ambiguous"}, {likelyPoint, "1,234", "ambiguous"}, {noMarkFound, "1.234", "ambiguous"},
		{likelyPoint, "1.234", "1.234"}, {likelyPoint, "+1.234", "1.234"}, {unknown, "0.234", "0.234"}, {unknown, "1234,567", "1234.567"},
		{unknown, "1,234.5", "1234.5"}, {unknown, "1.234,5", "1234.5"}, {unknown, "1.234.567", "1234567"}, {unknown, "12,34,567.5", "1234567.5"},
		{unknown, "−1\u202f234,5", "-1234.5"}, {unknown, "1'234.5", "1234.5"}, {unknown, ",5", "0.5"}, {unknown, "5.", "5"}, {unknown, "1 234", "1234"},
		{unknown, "1,5E+03", "1500"}, {unknown, "1.999E+01", "19.99"}, {unknown, "1,999e-1", "0.1999"},
		{unknown, "(1,234.5)", "-1234.5"}, {unknown, "1.234,5-", "-1234.5"}, {unknown, "１２３４．５", "1234.5"},
		{point, "1,234", "1234"}, {comma, "1,234", "1.234"}, {comma, "1.234", "1234"},
		{comma, "1.5", "other"}, {point, "1,5", "other"}, {likelyPoint, "1.234,5", "other"},
		{unknown, "1,23,4", "no"}, {unknown, "1,234,56", "no"}, {unknown, "1 2", "no"}, {unknown, "-", "no"}, {unknown, "--1", "no"}, {unknown, "1 234,567.5", "no"},
		{unknown, "NaN", "no"}, {unknown, "0x10", "no"}, {unknown, "5%", "no"}, {unknown, "(-5)", "no"}, {unknown, "e5", "no"}, {unknown, "1e", "no"}, {unknown, "01,234.5", "no"},
	} {
		n := numberReader{mark: test.mark}
		plain, err := n.plain(test.cell)
		f, _ := strconv.ParseFloat(plain, 64)
		got := map[error]string{nil: strconv.FormatFloat(f, 'f', -1, 64), errAmbiguousNumber: "ambiguous", errOtherMark: "other", errNotNumber: "no"}[err]
		if got != test.want {
			t.Errorf("%q with the mark %q is %s, and should be %s", test.cell, test.mark, got, test.want)
		}
	}
}

func TestAnIntegerMayHaveAnExponentThatHidesNoDigit(t *testing.T) {
	type row struct{ N int }
	readsCSV[row](t, "n\tx\n1.999E+03\t\n1.2E+15\t\n1.999E+01\t\n", `{"N":1999}`, "error: digits may have been lost", "error: not a whole number")
}

func TestAMarkThatNoRowShowsIsNotGuessed(t *testing.T) {
	type row struct{ A, B float64 }
	readsCSV[row](t, "a;b\n2.500;1\n3;4\n", "error: with the option Decimal", `{"A":3,"B":4}`)
	readsCSV[row](t, "a;b\n2.500;0,5\n3;4.5\n", `{"A":2500,"B":0.5}`, "error: another decimal mark")
	readsCSV[row](t, "a,b\n\"2,500\",1\n2.500,1\n", "error: with the option Decimal", `{"A":2.5,"B":1}`)
}

func TestCellsOfSeveralLinesAreNotTakenForStrayQuotes(t *testing.T) {
	type two struct{ A, B string }
	type three struct{ A, B, C string }
	type numbered struct {
		A int
		B string
	}
	readsCSV[two](t, "a,b\nAnn,\"Flat 1\n2, Mill St\nLeeds, UK\"\n", `{"A":"Ann","B":"Flat 1\n2, Mill St\nLeeds, UK"}`)
	readsCSV[three](t, "a,b,c\nAnn,\"Mill St, 2\nLeeds, UK\",x\n", `{"A":"Ann","B":"Mill St, 2\nLeeds, UK","C":"x"}`)
	readsCSV[numbered](t, "a,b\n1,\"Mill St\r\nLeeds, UK\"\r\n", `{"A":1,"B":"Mill St\r\nLeeds, UK"}`)
	readsCSV[numbered](t, "a\tb\n1\t\"one\rtwo\"\n\"2\"\t\"x\n3\ty\"\n", `{"A":1,"B":"one\rtwo"}`, `{"A":2,"B":"x\n3\ty"}`)
}

func TestStrayQuotesAmongStrings(t *testing.T) {
	type row struct{ A, B, C string }
	readsCSV[row](t, "a,b,c\n1,\"x,2\n3,y,4\n5,27\",6\n", "error: look like rows", `{"A":"3","B":"y","C":"4"}`, `{"A":"5","B":"27\"","C":"6"}`)
	readsCSV[row](t, "a\tb\tc\n1\t\"x\t2\nragged\n5\t27\"\t6\n", "error: look like rows", "error: only 1 of", `{"A":"5","B":"27\"","C":"6"}`)
	readsCSV[row](t, "a\tb\tc\n1\t\"x\t2\n5\ty\t27\"\n", "error: look like rows", `{"A":"5","B":"y","C":"27\""}`)
	readsCSV[row](t, "a\tb\tc\n\"Title\"\t\"x\t2\n5\t27\"\t6\n", "error: look like rows", `{"A":"5","B":"27\"","C":"6"}`)
	readsCSV[row](t, "a\tb\tc\n1\t\"Big\" screen\t2\n", `{"A":"1","B":"\"Big\" screen","C":"2"}`)
}

func TestAMessageIsOneRow(t *testing.T) {
	type row struct {
		Name  string
		Price float64
		Note  string `csv:",optional" json:",omitempty"`
	}
	reads(t, CSV[row](Columns("price", "other", "name")), map[string]string{
		"2.500,x,a\r\n":      `{"Name":"a","Price":2.5}`,
		`"2.500,75",x,a`:     "error: with the option Decimal",
		"1,x,a\n2,x,b":       "error: more than one row",
		"price,other,name\n": "error: a header",
		"":                   "error: an empty row",
		`1,x,"a`:             "error: never closed",
	})
	reads(t, CSV[row](Separator(';')), map[string]string{"a;2,5;": `{"Name":"a","Price":2.5}`, "a;2.5;": `{"Name":"a","Price":2.5}`, "a;2.500;": "error: with the option Decimal"})

	encode, err := CSV[row](Columns("price", "other", "name"), Separator('|')).NewEncoder()
	must(t, err)
	if got, err := encode(nil, &row{Name: "a|b", Price: 2.5}); err != nil || string(got) != `2.5||"a|b"` {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := CSV[row](Columns("price")).NewDecoder(); !strings.Contains(fmt.Sprint(err), "lacks Name") {
		t.Errorf("got %v for columns that lack a field", err)
	}
}

func TestTheFieldsOfAnEmbeddedPointerAreNotLeftOutSilently(t *testing.T) {
	type base struct{ ID int }
	type row struct {
		*base
		Name string
	}
	_, readErr := CSV[row]().NewDecoder()
	_, writeErr := CSV[row]().NewEncoder()
	if !strings.Contains(fmt.Sprint(readErr), "without the pointer") || !strings.Contains(fmt.Sprint(writeErr), "without the pointer") {
		t.Errorf("got %v and %v for a %T", readErr, writeErr, row{}.base)
	}
}

// Whatever package csv accepts is cut into the same cells.
func FuzzCSVRow(f *testing.F) {
	f.Add("a,\"b\"\"\n\nc\",\n\"\",d,a cell of more than eight bytes é\n")
	s := shapes{rand.New(rand.NewPCG(1, 0))}
	for range 300 {
		var text string
		for range s.IntN(8) {
			text += pick(s, `a`, ``, `""`, `""""`, `"""a"`, `"a"""`, "\"a\"\",\n\"\"\"\"b\"") + pick(s, ",", ",", "\n")
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.NewReplacer("\r", "", byteOrderMark, "").Replace(text)
		var got [][]string
		r := row{separator: ',', limit: maxCells}
		for rest := []byte(text); len(rest) > 0; rest = rest[r.piece(rest).Bytes:] {
			if r.cut(rest, true) == nil && r.end > 0 {
				got = append(got, r.strings(rest))
			}
		}
		reference := csv.NewReader(strings.NewReader(text))
		reference.FieldsPerRecord = -1
		if want, err := reference.ReadAll(); err == nil && len(text) < maxCells && !strings.Contains(text, byteOrderMark) && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// A written row reads back as it was, and unless it is verbatim, it starts no formula under any separator.
func FuzzCSVWriter(f *testing.F) {
	f.Add(" =a;\"+b\n@c,\"", "a\r\nb", "", int64(-1), 0.125)
	f.Add("a", "b\nc,d,e,f,1,2\ng,h", "i", int64(1), 2.5)
	f.Add("a", "b,c,1,2\nd,e,f,1,2\ng,h", "i", int64(1), 2.5)
	type record struct {
		A, B, C string
		N       int64
		F       float64
	}
	verbatim, err := CSV[record](Verbatim()).NewEncoder()
	must(f, err)
	guarded, err := CSV[record]().NewEncoder()
	must(f, err)
	f.Fuzz(func(t *testing.T, a, b, c string, n int64, x float64) {
		want := record{a, b, c, n, x}
		line, err := verbatim(nil, &want)
		if err != nil || bytes.Count(line, []byte("\n"))+bytes.Count(line, []byte("\r")) >= sampleLines-1 {
			return
		}
		readsCSV[record](t, "a,b,c,n,f\n"+string(line)+"\n", outcome(want, nil))
		line, _ = guarded(nil, &want)
		cells, err := csv.NewReader(bytes.NewReader(line)).Read()
		must(t, err)
		for cell := range strings.FieldsFuncSeq(strings.Join(cells[:3], ";"), func(r rune) bool { return strings.ContainsRune(cellBreaks, r) }) {
			if strings.IndexAny(strings.TrimLeft(cell, ` "`), "=+-@") == 0 {
				t.Fatalf("%q starts a formula with %q", line, cell)
			}
		}
	})
}

// No file makes the reader panic, or reads differently for the pieces that it comes in. A number in Go's own spelling keeps its value.
func FuzzCSVFile(f *testing.F) {
	f.Add("title\nid;name;price;at\n1;\"a\nb\";2.500;2026-03-14\n2;b;1,5;\n", "1.5")
	f.Add("id,name,price,at\n1,\"a,2.500,\n"+strings.Repeat("2,b,3,\n", 20)+"3,27\",1.5,\n", "-1e3")
	type record struct {
		ID    int
		Name  string
		Price float64
		At    *time.Time
	}
	number := decoderOf(f, CSV[struct{ F float64 }](Separator('\t')))
	f.Fuzz(func(t *testing.T, text, cell string) {
		if byLine, whole := readCSV[record](t, text, 1), readCSV[record](t, text, len(text)); !slices.Equal(byLine, whole) {
			t.Fatalf("line by line it gives\n%q, and as a whole\n%q", byLine, whole)
		}
		want, wantErr := strconv.ParseFloat(cell, 64)
		if got, err := number(cell); err == nil && wantErr == nil && got.F != want {
			t.Fatalf("%q is read as %v", cell, got)
		}
	})
}
