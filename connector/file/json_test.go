package file

import (
	"errors"
	"testing"
	"time"

	"github.com/weirstream/weir/internal/jobtest"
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
		`{"the word":"a"}`:    "shares no name",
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

func TestAStructThatJSONCannotSeeIsRefused(t *testing.T) {
	type shy struct{ _ int }
	_, err := jobtest.Compile("test", func(job *stream.Job) { stream.Read(job, "in", JSON[shy]("in")).Write("out", JSONSink[shy]("out")) })
	wantError(t, err, `"in": file.shy has no exported field`, `"out": file.shy has no exported field`)
}
