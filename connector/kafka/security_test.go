package kafka_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirstream/weir/connector/kafka"
	"github.com/weirstream/weir/internal/kafkatest"
	"github.com/weirstream/weir/taskmanager/local"
)

// secured starts a cluster with the empty topics "in" and "out", and a run with these secrets.
func secured(t *testing.T, secrets map[string]string, options ...kfake.Opt) *rig {
	t.Parallel()
	r := newRig(t, kafkatest.StartFake(t, append(options, kfake.SeedTopics(1, "in", "out"))...))
	r.run.SecretsDir = t.TempDir()
	for name, contents := range secrets {
		r.check(os.WriteFile(filepath.Join(r.run.SecretsDir, name), []byte(contents), 0o600))
	}
	return r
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
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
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
