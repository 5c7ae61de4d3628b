package kafka_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/connector/kafka/registry"
	"github.com/weirstream/weir/format/avro"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/internal/kafkatest/registrytest"
	"github.com/weirstream/weir/stream"
)

const (
	customerV1 = `{"type":"record","name":"C","fields":[{"name":"id","type":"int"},{"name":"name","type":"string"}]}`
	customerV2 = `{"type":"record","name":"C","fields":[{"name":"vip","type":"boolean","default":false},{"name":"name","type":"string"},{"name":"id","type":"long"}]}`
	misfitting = `{"type":"record","name":"C","fields":[{"name":"id","type":"string"}]}`
)

func customersIn(schemas *registrytest.Registry, options ...registry.Option) kafka.Format[customer] {
	return registry.Values(registry.Registry{URL: schemas.URL}, avro.Format[customer](), options...)
}

func TestARegistryThatIsDownIsWaitedFor(t *testing.T) {
	r, schemas := anyCluster(t), registrytest.Start(t)
	in, out := r.Topic(1), r.Topic(1)
	first, customers := string(schemas.Register(in+"-value", customerV1)), customersIn(schemas)
	r.ProduceValues(in, first+"\x02\x02a")
	schemas.Down()
	passed := copies(r, 1, r.endless(in), customers, out, customers)
	r.untilTrouble("schema registry " + schemas.URL)
	schemas.Up()
	r.until("one is read", passed.has(1))

	schemas.Down()
	asked := schemas.Requests()
	r.ProduceValues(in, first+"\x04\x02b")
	r.until("a known schema is used without the registry", passed.has(2))
	if schemas.Requests() != asked {
		t.Error("the registry was asked again for a schema")
	}
	r.checkpoint()
	r.ProduceValues(in, string(schemas.Register(in+"-value", customerV2))+"\x01\x02c\x06")
	r.untilTrouble("decode topic " + in + " partition 0 offset 2")
	copies(r, 2, r.bounded(in), customers, out, customers)
	r.untilTrouble("schema registry")
	schemas.Up()
	r.finish()

	own, _ := schemas.Fake.GetSchema(out+"-value", 1)
	prefix := string(schemas.Register(out+"-value", own.Schema.Schema))
	r.holds(out, prefix+"\x02\x02a", prefix+"\x04\x02b", prefix+"\x06\x02c")
}

func TestASchemaThatDoesNotFitIsNamedBeforeAnyRecordIsRead(t *testing.T) {
	r, schemas := anyCluster(t), registrytest.Start(t)
	in, out := r.Topic(1), r.Topic(1)
	r.ProduceValues(in, string(schemas.Register(in+"-value", customerV1))+"\x02\x02a")
	schemas.Register(out+"-value", misfitting)
	passed := copies(r, 1, r.bounded(in), customersIn(schemas), out, customersIn(schemas, registry.UseLatest()))
	r.fails("subject "+out+"-value", "field id: it is string", "field name: it is not in the schema")
	same(t, passed.all())

	schemas.Register(in+"-value", misfitting)
	r = newRig(t, r.Cluster)
	passed = copies(r, 1, r.bounded(in), customersIn(schemas), out, kafka.JSON[customer]())
	r.fails("latest schema of subject "+in+"-value", "field id: it is string", "field name: it is not in the schema")
	same(t, passed.all())
}

func TestAMessageWithNoUsableSchemaIsRejected(t *testing.T) {
	r, schemas := anyCluster(t), registrytest.Start(t)
	samples := []sample{
		{message: string(schemas.Register("a", customerV1)) + "\x02\x02a", record: `{"id":1,"name":"a"}`},
		{message: string(schemas.Register("a", customerV1)) + "\x02", reason: "ends in the middle"},
		{message: string(schemas.Register("b", misfitting)) + "\x02a", reason: "field id: it is string"},
		{message: string(schemas.RegisterSchema("c", sr.Schema{Schema: "{}", Type: sr.TypeJSON})) + "{}", reason: "a schema for JSON"},
		{message: "\x00\x00\x00\x01\x00", reason: "get schema 256: the registry does not have it"},
		{message: `{"id":1}`, reason: "does not start with a schema registry's prefix"},
	}
	in := r.Topic(1)
	for _, s := range samples {
		r.ProduceValues(in, s.message)
	}
	readsSamples(r, kafka.Source(r.bounded(in), customersIn(schemas)), samples)
}

func TestAProxysNotFoundRejectsNothing(t *testing.T) {
	r, schemas := anyCluster(t), registrytest.Start(t)
	in := r.filled(1, string(schemas.Register("a", customerV1))+"\x02\x02a")
	schemas.Fake.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if request.URL.Path != "/schemas/ids/1" {
			return false
		}
		http.NotFound(w, request)
		return true
	})
	passed := copies(r, 1, r.bounded(in), customersIn(schemas), r.Topic(1), kafka.JSON[customer]())
	r.untilTrouble("status 404")
	schemas.Fake.ClearInterceptors()
	r.finish()
	same(t, passed.all(), customer{1, "a"})
}

func TestTheRegistrysPasswordIsASecret(t *testing.T) {
	r := anyCluster(t)
	schemas := registrytest.Start(t, srfake.WithAuth("Basic "+base64.StdEncoding.EncodeToString([]byte("weir:right"))))
	in, out := r.filled(1, `{"id":1,"name":"a"}`), r.Topic(1)
	customers := registry.Values(registry.Registry{URL: schemas.URL, User: "weir", Password: "password"}, avro.Format[customer]())
	r.run.SecretsDir = t.TempDir()
	r.setSecret("password", "wrong")
	copies(r, 1, r.bounded(in), kafka.JSON[customer](), out, customers)
	r.fails("status 403", "check the login")
	r.setSecret("password", "right")
	copies(r, 1, r.bounded(in), kafka.JSON[customer](), out, customers)
	r.finish()
	r.holds(out, "\x00\x00\x00\x00\x01\x02\x02a")
}

func TestKeysAndChosenTopicsHaveSubjectsOfTheirOwn(t *testing.T) {
	r, schemas := anyCluster(t), registrytest.Start(t)
	in, usual, other := r.Topic(1), r.Topic(1), r.Topic(1)
	r.Produce(in, &kgo.Record{Key: []byte("1"), Value: []byte(`{"name":"a"}`)}, &kgo.Record{Key: []byte("2"), Value: []byte(`{"name":"b"}`)}, &kgo.Record{Key: []byte("2")})
	rows := customersIn(schemas).WithTopic(func(c customer) string { return map[int64]string{2: other}[c.ID] })
	table := kafka.Changes(rows, registry.Values(registry.Registry{URL: schemas.URL}, avro.Format[int64]()), customerID)
	copies(r, 1, r.bounded(in), kafka.Changes(kafka.JSON[customer](), kafka.JSON[int64](), customerID), usual, table)
	r.finish()
	for _, subject := range []string{usual + "-key", usual + "-value", other + "-key", other + "-value"} {
		if !schemas.Fake.SubjectExists(subject) {
			t.Errorf("there is no subject %s", subject)
		}
	}
	r = newRig(t, r.Cluster)
	var got seen[change]
	r.start(1, func(job *stream.Job) {
		stream.Read(job, "in", kafka.Source(r.endless(other), table)).Write("out", got.sink)
	})
	r.until("both are read", got.has(2))
	same(t, got.all(), change{Row: customer{2, "b"}}, change{Row: customer{ID: 2}, Deleted: true})
}

func TestMistakesInARegistrysSettingsAreFoundAtPlanning(t *testing.T) {
	for phrase, settings := range map[string]registry.Registry{
		"URL is empty":      {},
		"must look like":    {URL: "localhost:8081"},
		"holds a login":     {URL: "http://me:pw@localhost"},
		"User and Password": {URL: "http://localhost", User: "me"},
		"in the clear":      {URL: "http://registry.invalid", Token: "token"},
	} {
		_, err := jobtest.Compile("test", func(job *stream.Job) {
			in := kafka.Input{Cluster: kafka.Cluster{Brokers: []string{"127.0.0.1:1"}}, Topics: []string{"in"}}
			stream.Read(job, "in", kafka.Source(in, registry.Values(settings, avro.Format[customer]()))).Write("out", new(seen[customer]).sink)
		})
		says(t, err, phrase)
	}
}

func TestDebeziumsEnvelopeInAvro(t *testing.T) {
	r, schemas := anyCluster(t), registrytest.Start(t)
	in, out := r.Topic(1), r.Topic(1)
	prefix := string(schemas.Register(in+"-value", `{"type":"record","name":"Envelope","namespace":"db.public.customers","fields":[
		{"name":"before","type":["null",`+customerV1+`],"default":null}, {"name":"after","type":["null","C"],"default":null},
		{"name":"source","type":{"type":"record","name":"Source","namespace":"io.debezium","fields":[{"name":"lsn","type":["null","long"]}]}},
		{"name":"op","type":"string"}]}`))
	r.ProduceValues(in, prefix+"\x00"+"\x02\x02\x02a"+"\x00"+"\x02c", prefix+"\x02\x02\x00"+"\x00"+"\x02\x08"+"\x02d")
	envelopes := kafka.Debezium(registry.Values(registry.Registry{URL: schemas.URL}, avro.Format[kafka.Envelope[customer]]()))
	copies(r, 1, r.bounded(in), envelopes, out, envelopes)
	r.finish()

	r = newRig(t, r.Cluster)
	passed := copies(r, 1, r.endless(out), envelopes, r.Topic(1), envelopes)
	r.until("both are read back", passed.has(2))
	same(t, passed.all(), change{Row: customer{1, "a"}}, change{Row: customer{ID: 1}, Deleted: true})
}
