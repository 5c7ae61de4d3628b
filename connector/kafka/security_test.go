package kafka_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/jobtest"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/stream"
	"github.com/weirstream/weir/taskmanager/local"
)

// secured starts a cluster with the empty topics "in" and "out", and a run with these secrets.
func secured(t *testing.T, secrets map[string]string, options ...kfake.Opt) *rig {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t, append(options, kfake.SeedTopics(1, "in", "out"))...))
	r.run.SecretsDir = t.TempDir()
	for name, contents := range secrets {
		r.setSecret(name, contents)
	}
	return r
}

func (r *rig) setSecret(name, contents string) {
	r.Helper()
	r.check(renameio.WriteFile(filepath.Join(r.run.SecretsDir, name), []byte(contents), 0o600))
}

// connect starts a new run of a job that opens a source and a sink, and ends.
func (r *rig) connect(c kafka.Cluster) {
	c.Brokers = r.Brokers
	r.run = local.NewRun(r.run.Options)
	r.write(1, kafka.Input{Cluster: c, Topics: []string{"in"}, End: kafka.Latest()}, kafka.Sink(kafka.Output{Cluster: c, Topic: "out"}, text))
}

func TestSASL(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []kafka.Mechanism{kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512} {
		t.Run(string(mechanism), func(t *testing.T) {
			r := secured(t, map[string]string{"right": "s3cret\n", "wrong": "gu3ss"}, kfake.EnableSASL(), kfake.Superuser(string(mechanism), "weir", "s3cret"))
			r.connect(kafka.Cluster{SASL: &kafka.SASL{Mechanism: mechanism, User: "weir", Password: "right"}})
			r.finish()

			r.connect(kafka.Cluster{SASL: &kafka.SASL{Mechanism: mechanism, User: "weir", Password: "wrong"}})
			r.fails("refused the login", "password")
			if message := fmt.Sprint(r.wait()); strings.Contains(message, "gu3ss") {
				t.Fatalf("the password is in %q", message)
			}

			r.connect(kafka.Cluster{SASL: &kafka.SASL{Mechanism: mechanism, User: "weir", Password: "absent"}})
			r.fails(`secret "absent"`)
		})
	}
}

func TestPasswordThatHasWorkedIsRetriedWhileItIsChanged(t *testing.T) {
	eachSink(t, func(t *testing.T, sink textSink) {
		r := secured(t, map[string]string{"password": "right"}, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "weir", "right"))
		producer := r.Client(kgo.SASL(scram.Auth{User: "weir", Pass: "right"}.AsSha256Mechanism()))
		c := kafka.Cluster{Brokers: r.Brokers, SASL: &kafka.SASL{Mechanism: kafka.ScramSHA256, User: "weir", Password: "password"}}
		start := func() *seen[string] {
			return r.write(1, kafka.Input{Cluster: c, Topics: []string{"in"}}, sink(kafka.Output{Cluster: c, Topic: "out"}, text))
		}
		passed := start()
		produce := func(value string) {
			before := len(passed.all())
			r.check(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "in", Value: []byte(value)}).FirstErr())
			r.until(value+" has passed", passed.has(before+1))
		}
		produce("a")
		r.checkpoint()

		// The job must log in again while it has a record to write.
		produce("b")
		r.setSecret("password", "wrong")
		r.Down()
		r.Up()
		committed := make(chan error, 1)
		go func() { committed <- r.attempt.Checkpoint(weirpb.Barrier_SETTLED) }()
		r.untilTrouble(`"in": reach Kafka: the broker refused the login`)
		r.setSecret("password", "right")
		r.check(<-committed)

		// A worker restarts, and finds a wrong password and then none.
		r.setSecret("password", "wrong")
		passed = start()
		r.untilTrouble("refused the login")
		r.setSecret("password", "")
		r.untilTrouble("is empty")
		r.setSecret("password", "right")
		produce("c")
		r.checkpoint()
		if written := r.Fake.PartitionInfo("out", 0).HighWatermark; written < 3 {
			t.Fatalf("the output ends at offset %d", written)
		}
	})
}

func TestPlainPasswordStaysOnTheMachineUnlessItIsEncrypted(t *testing.T) {
	// The job is only planned, so nothing connects to the address.
	plan := func(c kafka.Cluster, allow bool) error {
		c.Brokers, c.SASL = []string{"kafka.invalid:9092"}, &kafka.SASL{Mechanism: kafka.Plain, User: "weir", Password: "password", AllowCleartext: allow}
		_, err := jobtest.Compile("test", func(job *stream.Job) {
			stream.Read(job, "in", kafka.Source(kafka.Input{Cluster: c, Topics: []string{"in"}}, text)).Write("out", new(seen[string]).sink)
		})
		return err
	}
	says(t, plan(kafka.Cluster{}, false), "in the clear", "Cluster.TLS", "AllowCleartext")
	says(t, plan(kafka.Cluster{TLS: &kafka.TLS{}, Options: []kgo.Opt{kgo.Dialer(new(net.Dialer).DialContext)}}, false), "Dialer")
	for _, err := range []error{plan(kafka.Cluster{}, true), plan(kafka.Cluster{TLS: &kafka.TLS{}}, false), plan(kafka.Cluster{Options: []kgo.Opt{kgo.DialTLS()}}, false)} {
		if err != nil {
			t.Error(err)
		}
	}
}

// kfake hangs up on a wrong password, where a broker answers.
func TestLoginThatIsRefusedInWords(t *testing.T) {
	r := secured(t, map[string]string{"password": "p"}, kfake.EnableSASL(), kfake.Superuser("PLAIN", "weir", "p"))
	r.Fake.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		return response, nil, true
	})
	r.connect(kafka.Cluster{SASL: &kafka.SASL{Mechanism: kafka.Plain, User: "weir", Password: "password"}})
	r.fails("refused the login", "SASL_AUTHENTICATION_FAILED")
}

func TestMissingPermissions(t *testing.T) {
	r := fakeCluster(t)
	in, out := r.filled(1, "a"), r.Topic(1)
	for _, fault := range []kfake.Fault{
		{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed},
		{Keys: []kmsg.Key{kmsg.Fetch}, Topic: in, Err: kerr.TopicAuthorizationFailed},
		{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.TransactionalIDAuthorizationFailed},
		{Keys: []kmsg.Key{kmsg.Produce}, Topic: out, Err: kerr.TopicAuthorizationFailed},
	} {
		fault.Count = -1
		denied := r.Fake.Fault(fault)
		r.write(1, r.bounded(in), kafka.Sink(r.output(out), text))
		r.fails(fault.Err.Message)
		denied.Remove()
	}
	// The output's settings are a help, and no more.
	r.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Resource: out, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.write(1, r.bounded(in), kafka.Sink(r.output(out), text))
	r.finish()
	same(t, r.Values(out), "a")
}

// selfSigned returns a certificate for the loopback address, and its key.
func selfSigned(t *testing.T) (certificate, key string) {
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "weir"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	encoded, _ := x509.MarshalPKCS8PrivateKey(private)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

func TestMutualTLS(t *testing.T) {
	broker, brokerKey := selfSigned(t)
	job, jobKey := selfSigned(t)
	pair, err := tls.X509KeyPair([]byte(broker), []byte(brokerKey))
	if err != nil {
		t.Fatal(err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AppendCertsFromPEM([]byte(job))
	r := secured(t, map[string]string{"ca": broker, "certificate": job, "key": jobKey}, kfake.TLS(config))

	r.connect(kafka.Cluster{TLS: &kafka.TLS{CA: "ca", Certificate: "certificate", Key: "key"}})
	r.finish()
	r.connect(kafka.Cluster{TLS: &kafka.TLS{Certificate: "certificate", Key: "key"}})
	r.fails("Cluster.TLS", "unknown authority")
	r.connect(kafka.Cluster{TLS: &kafka.TLS{CA: "ca"}})
	r.fails("Cluster.TLS", "certificate required")
	r.connect(kafka.Cluster{TLS: &kafka.TLS{CA: "key"}})
	r.fails(`secret "key" holds no certificate`)
	r.connect(kafka.Cluster{})
	r.untilTrouble("TLS")
}
