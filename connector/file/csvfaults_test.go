package file

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
)

type product struct {
	ID    int
	Name  string
	Price float64
}

// products returns rows whose names are plain, and their records.
func products(from, to int, separator string) (text string, records []product) {
	var rows strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprint(&rows, i, separator, "thing", separator, "5\n")
		records = append(records, product{i, "thing", 5})
	}
	return rows.String(), records
}

func TestAStrayQuoteCostsOneRow(t *testing.T) {
	for _, separator := range []string{"\t", ",", ";", "|"} {
		for _, between := range []int{0, 1, 20_000} {
			for last, record := range map[string]product{`7,screen 27",9`: {7, `screen 27"`, 9}, `7,"a b",9`: {7, "a b", 9}, `7,plain,9`: {7, "plain", 9}} {
				rows, want := products(10, 10+between, ",")
				got, rejects, err := readAll(t, CSV[product], strings.ReplaceAll("id,name,price\n1,\"Big screen,2\n"+rows+last+"\n", ",", separator))
				must(t, err)
				equal(t, got, append(want, record))
				equal(t, positions(rejects), []string{"input:2"})
			}
		}
	}
}

func TestQuotedSaysWhatAQuoteIs(t *testing.T) {
	const text = "id\tname\tprice\n1\t\"Big\t2\n3\t27\"\t4\n"
	for quoted, want := range map[bool][]product{false: {{1, `"Big`, 2}, {3, `27"`, 4}}, true: {{1, "Big\t2\n3\t27", 4}}} {
		got, rejects, err := readAll(t, CSV[product], text, Quoted(quoted))
		must(t, err)
		equal(t, rejects, nil)
		equal(t, got, want)
	}
}

func TestAStrayQuoteDoesNotHoldUpAFollowedFile(t *testing.T) {
	r := newRig(t)
	rows, _ := products(2, 22, "\t")
	path := r.write("in.tsv", "id\tname\tprice\n1\t\"Big\t2\n"+rows)
	r.build = func(job *stream.Job) {
		bad := stream.NewSide[stream.Reject](job)
		stream.Read(job, "in", CSV[product](path, Follow(time.Millisecond)), stream.RejectsTo(bad)).Write("out", JSONSink[product](r.out))
		bad.Stream().Write("bad", JSONSink[stream.Reject](r.out))
	}
	r.start(1).until("each row is a record or a reject", func() bool { return len(r.committed()) == 21 })
}

func TestACellMayBeLongerThanAChunk(t *testing.T) {
	long := strings.Repeat("a line, \"of\" text\r\n", 3*readBytes/10)
	text := "id,name,price\n1,\"" + strings.ReplaceAll(long, `"`, `""`) + "\",2\nbad,b,3\n"
	for _, save := range []func(string) string{replacing(), gzipped} {
		got, rejects, err := readAll(t, CSV[product], save(text))
		must(t, err)
		equal(t, got, []product{{1, long, 2}})
		equal(t, positions(rejects), []string{fmt.Sprint("input:", 3+3*readBytes/10)})
	}
}

func TestAFileHasOneDecimalMark(t *testing.T) {
	far, _ := products(0, 30_000, ",")
	for rows, want := range map[string][]float64{
		"1,a,\"2.500,75\"\n2,a,2.500\n":             {2500.75, 2500},
		"1,a,2.500\n2,a,\"2.500,75\"\n":             {2500, 2500.75},
		"1,a,2.500\n" + far + "2,a,\"2.500,75\"\n":  {2500, 2500.75},
		"1,a,\"2,500\"\n" + far + "2,a,0.5\n":       {2500, 0.5},
		"1,a,2.500\n" + far + "2,a,3.125\n":         {2.5, 3.125},
		"bad,a,\"1,5\"\n1,a,1.5\n2,a,\"1,234.5\"\n": {1.5, 1234.5},
	} {
		got, rejects, err := readAll(t, CSV[product], "id,name,price\n"+rows)
		must(t, err)
		equal(t, []float64{got[0].Price, got[len(got)-1].Price}, want)
		equal(t, []int{len(rejects)}, []int{strings.Count(rows, "bad")})
	}
}

func TestTheSearchForTheDecimalMarkHasAnEnd(t *testing.T) {
	far := strings.Repeat("2,"+strings.Repeat("a", 1000)+",5\n", 9000)
	got, rejects, err := readAll(t, CSV[product], "id,name,price\n1,a,2.500\n"+far+"3,a,\"2.500,75\"\n")
	must(t, err)
	equal(t, []float64{got[0].Price, float64(len(got))}, []float64{2.5, 9001})
	equal(t, positions(rejects), []string{"input:9003"})
}

func TestRowsBeforeAFaultAreReadEvenIfTheReaderLooksAhead(t *testing.T) {
	const start = "id,name,price\n1,a,2.500\n"
	rows, _ := products(2, 50_000, ",")
	packed := gzipped(start + rows)
	for phrase, text := range map[string]string{
		"damaged or incomplete":        packed[:len(packed)/2],
		"row at line 3 is longer than": start + "2,\"" + strings.Repeat(strings.Repeat("a", 1<<20)+"\n", 3*MaxLineBytes>>20),
	} {
		got, _, err := readAll(t, CSV[product], text)
		wantError(t, err, phrase)
		equal(t, got[:1], []product{{1, "a", 2.5}})
	}
}

func TestTheDecimalMarkOutlivesACrash(t *testing.T) {
	r := newRig(t)
	text, want := "id,name,price\n0,a,\"2.500,75\"\n", []string{`{"ID":0,"Name":"a","Price":2500.75}`}
	for i := 1; i < 400; i++ {
		text, want = text+fmt.Sprint(i, ",a,2.500\n"), append(want, fmt.Sprintf(`{"ID":%d,"Name":"a","Price":2500}`, i))
	}
	path := r.write("in.csv", text)
	r.build = func(job *stream.Job) {
		stream.Read(job, "in", CSV[product](path, Rate(2000))).Write("out", JSONSink[product](r.out))
	}
	crashAndFinish(r, rand.New(rand.NewPCG(3, 0)), len(want))
	same(t, r.committed(), want)
}

// looked is a value whose decoding needs a service, which is down at every other call.
type looked string

var lookUps atomic.Int64

func (l *looked) UnmarshalText(text []byte) error {
	*l = looked(text)
	if lookUps.Add(1)%2 == 0 {
		return stream.Retryable(errors.New("the registry is down"))
	}
	return nil
}

func TestADecodingThatMayYetWorkIsRetried(t *testing.T) {
	type row struct{ Name looked }
	for text, source := range map[string]func(string, ...Option) stream.Source[row, Position]{
		"name\na\nb\n": CSV[row], `{"name":"a"}` + "\n" + `{"name":"b"}`: JSON[row],
	} {
		got, rejects, err := readAll(t, source, text)
		must(t, err)
		equal(t, rejects, nil)
		equal(t, got, []row{{"a"}, {"b"}})
	}
}

func TestAKeptStringDoesNotKeepTheReadBufferAlive(t *testing.T) {
	r := newRig(t)
	rows, _ := products(0, 600_000, ",")
	path := r.write("in.csv", "id,name,price\n"+rows)
	var kept []string
	keepSome := func(*stream.Subtask) func(string) error {
		n := 0
		return func(s string) error {
			n++
			if n%5000 == 0 {
				kept = append(kept, s)
			}
			return nil
		}
	}
	liveBytes := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	r.build = func(job *stream.Job) { stream.Read(job, "lines", Lines(path)).Write("out", keepSome) }
	r.start(1).finish()
	with := liveBytes()
	count := len(kept)
	kept = nil
	if each := (with - liveBytes()) / count; each > 8<<10 {
		t.Errorf("each line keeps %d bytes alive", each)
	}
}
