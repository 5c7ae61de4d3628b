package jsonschema_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weirstream/weir/format"
	"github.com/weirstream/weir/format/jsonschema"
	"github.com/weirstream/weir/format/schema"
)

type order struct {
	ID     int64              `json:"id"`
	Placed time.Time          `json:"placed"`
	Price  float64            `json:"price"`
	Note   *string            `json:"note"`
	Tags   []string           `json:"tags,omitempty"`
	Fees   map[string]float64 `json:"fees"`
	Next   *order             `json:"next"`
}

func says(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want %q in the error, got: %v", phrase, err)
		}
	}
}

func TestWhatIsWrittenKeepsToTheDerivedSchema(t *testing.T) {
	for _, options := range [][]format.Option{nil, {format.EpochUnit(time.Millisecond)}} {
		f := jsonschema.Format[order](options...)
		own, err := f.Own()
		if err != nil {
			t.Fatal(err)
		}
		// With a space it is another schema, so each message is validated.
		encode, err := f.NewEncoder(&schema.Schema{Text: own.Text + " "})
		if err != nil {
			t.Fatal(err)
		}
		decode, err := f.NewDecoder(own)
		if err != nil {
			t.Fatal(err)
		}
		at := time.UnixMilli(1500).UTC()
		for _, want := range []order{{Placed: at}, {1 << 60, at, 0.5, new("n"), []string{"a"}, map[string]float64{"x": 1}, &order{Placed: at}}} {
			var got order
			message, err := encode(nil, &want)
			if err != nil || decode(message, &got) != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%+v became %s and %+v: %v", want, message, got, err)
			}
		}
	}
}

func TestEveryMisfitIsNamed(t *testing.T) {
	s := &schema.Schema{
		Text: `{"type":"object","additionalProperties":false,"required":["shop"],"properties":{"id":{"$ref":"id.json"},"placed":{},
			"price":{"type":"integer"},"tags":{"type":"array","items":{"type":"boolean"}},"shop":{}}}`,
		References: []*schema.Schema{{Name: "id.json", Text: `{"type":"string"}`}},
	}
	both := []string{"field id: it is string in the schema, and int64 in Go", "field price: it is integer", "field tags[]: it is boolean"}
	_, err := jsonschema.Format[order]().NewDecoder(s)
	says(t, err, append(both, "field fees: it is not in the schema")...)
	_, err = jsonschema.Format[order]().NewEncoder(s)
	says(t, err, append(both, "field note: the schema does not allow it", "field shop: the schema requires it")...)
}

func TestAMessageThatBreaksTheSchemaIsNotWritten(t *testing.T) {
	encode, err := jsonschema.Format[order]().NewEncoder(&schema.Schema{Text: `{"properties":{"id":{"minimum":1}}}`})
	if err != nil {
		t.Fatal(err)
	}
	_, err = encode([]byte("prefix"), &order{})
	says(t, err, "breaks the schema", "/id", "minimum")
}

func TestAReaderTakesPatternsThatGoLacks(t *testing.T) {
	if _, err := jsonschema.Format[string]().NewDecoder(&schema.Schema{Text: `{"type":"string","pattern":"^(?!x)"}`}); err != nil {
		t.Error(err)
	}
}

func TestASchemaLoadsNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(path, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := jsonschema.Format[order]().NewDecoder(&schema.Schema{Text: `{"$ref":"file://` + path + `"}`})
	says(t, err, "not valid JSON Schema")
}
