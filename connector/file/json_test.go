package file

import (
	"encoding/json"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/weirstream/weir/stream"
)

type tally struct {
	Word  string `json:"word"`
	Count int64  `json:"count"`
}

func TestJSONLinesReadTheSameHoweverTheyAreSaved(t *testing.T) {
	const text = "{\"word\":\"é\",\"count\":1}\n\n  {\"WORD\": \"b\", \"other\": [2]} \n{\"count\":0,\"other\":1}\n"
	for name, save := range savings {
		t.Run(name, func(t *testing.T) {
			got, rejects, err := readAll(t, JSON[tally], save(text), rangesOf(20))
			must(t, err)
			equal(t, rejects, nil)
			equal(t, got, []tally{{"é", 1}, {"b", 0}, {}})
		})
	}
}

func TestBadJSONLinesAreRejectedWithTheirLineAndCause(t *testing.T) {
	for line, cause := range map[string]string{
		`{"word":"a"`:         "not JSON",
		`{"word":"a"} {}`:     "not JSON",
		`null`:                "null",
		`{`:                   "one record a line",
		`[{"word":"a"}]`:      "one record a line",
		`{"count":null}`:      "would be read as zero",
		`{"count":1.5}`:       "count",
		`{"count":"1"}`:       "count",
		`{"the word":"a"}`:    "none of the line's names",
		"{\"word\":\"\xe9\"}": "not UTF-8",
	} {
		got, rejects, err := readAll(t, JSON[tally], "{\"count\":1}\n"+line+"\n{\"count\":3}")
		must(t, err)
		equal(t, got, []tally{{"", 1}, {"", 3}})
		equal(t, positions(rejects), []string{"input:2"})
		wantError(t, errors.New(rejects[0].Reason), cause)
	}
}

func TestJSONTakesOtherSpellingsOfTimesAndIntegers(t *testing.T) {
	const text = `{"orderid":1.0,"customer":"null","amount_eur":12.5,"placed":"2026-03-14 01:00:00+0100","paid":null}
{"placed":"01/02/2026"}`
	got, rejects, err := readAll(t, JSON[order], text)
	must(t, err)
	equal(t, got, []order{{OrderID: 1, Customer: "null", Amount: 12.5, Placed: time.Date(2026, 3, 14, 1, 0, 0, 0, time.FixedZone("", 3600))}})
	equal(t, positions(rejects), []string{"input:2"})
	wantError(t, errors.New(rejects[0].Reason), `"placed": "01/02/2026" could have its day or its month first`)
}

// What the decoder takes, package json either refuses or reads alike.
func FuzzJSONDecoder(f *testing.F) {
	f.Add(`{"OrderID":1.0,"Placed":"2026-03-14","Paid":null}`)
	f.Add(`{"OrderID":1,"Placed":"2026-03-14T00:00:00Z","Note":null}`)
	f.Fuzz(func(t *testing.T, line string) {
		var got, want order
		_, err := newJSONDecoder[order](spelling{zone: time.UTC}).decode(line, &got)
		if err == nil && json.Unmarshal([]byte(line), &want) == nil {
			equal(t, []order{got}, []order{want})
		}
	})
}

func TestAStructThatJSONCannotSeeIsRefused(t *testing.T) {
	type shy struct{ _ int }
	_, err := stream.Compile("test", func(job *stream.Job) { stream.Read(job, "in", JSON[shy]("in")).Write("out", JSONSink[shy]("out")) })
	wantError(t, err, `"in": file.shy has no exported field`, `"out": file.shy has no exported field`)
}

type shouted string

func (s *shouted) MarshalText() ([]byte, error) { return []byte(*s + "!"), nil }

func sameAsPackageJSON[T any](t *testing.T, record T) {
	t.Helper()
	want, wantErr := json.Marshal(&record)
	got, err := newJSONAppender[T]()([]byte("before"), record)
	if (err != nil) != (wantErr != nil) || err == nil && string(got) != "before"+string(want)+"\n" {
		t.Fatalf("got %s, %v; want %s, %v", got, err, want, wantErr)
	}
}

func FuzzJSONSink(f *testing.F) {
	f.Add("a\"\\<é\u2028\xff\ufffd\b\x7f", int64(-5), 0.1)
	for _, x := range []float64{0, math.Copysign(0, -1), 1e-7, 1e-6, 1e21, 1e20, math.NaN(), math.Inf(1)} {
		f.Add("", int64(math.MaxInt64), x)
	}
	f.Fuzz(func(t *testing.T, s string, n int64, x float64) {
		type named string
		sameAsPackageJSON(t, struct {
			S named `json:"the-s"`
			N int64
			U uint8
			B bool
			F float64
			G float32
			I string `json:"-"`
			i string
		}{named(s), n, uint8(n), n > 0, x, float32(x), s, s})
		sameAsPackageJSON(t, struct{ At time.Time }{time.Unix(n, n).In(time.FixedZone("", int(n%100_000)))})
		sameAsPackageJSON(t, struct {
			N int64 `json:",omitempty"`
		}{n})
		sameAsPackageJSON(t, struct {
			A string `json:"B"`
			B int64
		}{s, n})
		sameAsPackageJSON(t, struct{ tally }{tally{s, n}})
		sameAsPackageJSON(t, struct{ T tally }{tally{s, n}})
		sameAsPackageJSON(t, struct{ S shouted }{shouted(s)})
		sameAsPackageJSON(t, struct{ N json.Number }{json.Number(s)})
		sameAsPackageJSON(t, struct{ B []byte }{[]byte(s)})
		sameAsPackageJSON(t, s)
	})
}

func BenchmarkJSONLine(b *testing.B) {
	record := tally{"stream", 123456}
	b.Run("sink", func(b *testing.B) {
		appendLine, line := newJSONAppender[tally](), make([]byte, 0, 100)
		for b.Loop() {
			_, _ = appendLine(line, record)
		}
	})
	b.Run("encoding/json", func(b *testing.B) {
		for b.Loop() {
			_, _ = json.Marshal(&record)
		}
	})
}
