package credentials

import (
	"bytes"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

func generate(t *testing.T) *Credentials {
	t.Helper()
	c, err := Generate()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func call(t *testing.T, from, to *Credentials) error {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := to.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := from.Dial(listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{})
	return err
}

func TestOnlyMembersConnect(t *testing.T) {
	ours, theirs := generate(t), generate(t)
	if err := call(t, ours, ours); err != nil {
		t.Fatal(err)
	}
	// The stranger trusts us, so only our own check stands in its way.
	stranger := &Credentials{certificate: theirs.certificate, authorities: ours.authorities}
	if call(t, stranger, ours) == nil {
		t.Error("served another cluster's client")
	}
	if call(t, ours, stranger) == nil {
		t.Error("trusted another cluster's server")
	}
}

func TestRacingCreatorsAgree(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weir", "credentials.pem")
	files := make([][]byte, 4)
	var wg sync.WaitGroup
	for i := range files {
		wg.Go(func() {
			c, err := ReadOrCreate(path)
			if err != nil {
				t.Error(err)
				return
			}
			files[i] = c.PEM()
		})
	}
	wg.Wait()
	if len(slices.CompactFunc(files, bytes.Equal)) != 1 {
		t.Error("the creators got different credentials")
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("file: %v, %v", info, err)
	}
	if err := Create(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("Create over a file: %v", err)
	}
}

func TestParseRefusesIncompleteFiles(t *testing.T) {
	split := func(c *Credentials) (member, authority []byte) {
		i := bytes.LastIndex(c.pem, []byte("-----BEGIN"))
		return c.pem[:i], c.pem[i:]
	}
	member, authority := split(generate(t))
	_, otherAuthority := split(generate(t))
	for name, data := range map[string][]byte{
		"junk": []byte("junk"), "no key": authority, "no authority": member, "wrong authority": slices.Concat(member, otherAuthority),
	} {
		if _, err := Parse(data); err == nil {
			t.Errorf("accepted a file with %s", name)
		}
	}
}
