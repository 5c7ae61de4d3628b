package storage

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/weirstream/weir/internal/s3test"
)

func mustOpen(t *testing.T, url string) Storage {
	t.Helper()
	s, err := Open(url)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func putWord(t *testing.T, s Storage) error {
	return s.Put(t.Context(), "object", strings.NewReader("word"), 4)
}

func TestOnlyS3ItselfSaysThatAnObjectIsAbsent(t *testing.T) {
	for _, answer := range s3test.PassingTroubles {
		t.Run(answer.Name, func(t *testing.T) {
			var outage s3test.Outage
			s := mustOpen(t, s3test.Fake(t, outage.Wrap).Use(t))
			outage.Begin(answer)
			var calls sync.WaitGroup
			for name, call := range map[string]func() error{
				"Get":    func() error { _, err := s.Get(t.Context(), "object"); return err },
				"List":   func() error { _, err := s.List(t.Context(), ""); return err },
				"Put":    func() error { return putWord(t, s) },
				"Delete": func() error { return s.Delete(t.Context(), "object") },
			} {
				calls.Go(func() {
					if err := call(); err == nil || errors.Is(err, ErrNotFound) {
						t.Errorf("%s gave %v, want an unknown outcome", name, err)
					}
				})
			}
			calls.Wait()
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// pretendAmazon gives every request to a handler, whatever its host. Nothing is dialed.
func pretendAmazon(t *testing.T, handler http.HandlerFunc) {
	dialing := s3Transport
	t.Cleanup(func() { s3Transport = dialing })
	s3Transport = roundTripper(func(r *http.Request) (*http.Response, error) {
		answer := httptest.NewRecorder()
		handler(answer, r)
		return answer.Result(), nil
	})
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("AWS_REGION", "eu-west-1")
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

func TestAmazonIsReachedByTheNameThatWasAskedFor(t *testing.T) {
	const private = "bucket.vpce-1a2b-3c4d.s3.eu-west-1.vpce.amazonaws.com"
	for _, c := range []struct{ endpoint, dualStack, want string }{
		{"", "", "data.s3.eu-west-1.amazonaws.com"},
		{"https://s3.eu-west-1.amazonaws.com", "", "data.s3.eu-west-1.amazonaws.com"},
		{"https://" + private, "", "data." + private},
		{"https://s3.dualstack.eu-west-1.amazonaws.com", "", "data.s3.dualstack.eu-west-1.amazonaws.com"},
		{"", "true", "data.s3.dualstack.eu-west-1.amazonaws.com"},
	} {
		var host string
		pretendAmazon(t, func(_ http.ResponseWriter, r *http.Request) { host = r.URL.Host })
		t.Setenv("AWS_ENDPOINT_URL", c.endpoint)
		t.Setenv("AWS_USE_DUALSTACK_ENDPOINT", c.dualStack)
		if err := putWord(t, mustOpen(t, "s3://data")); err != nil || host != c.want {
			t.Errorf("%+v: reached %s, %v", c, host, err)
		}
	}
}

func TestEveryUploadOverTLSCarriesItsChecksum(t *testing.T) {
	objects := s3mem.New()
	if err := objects.CreateBucket("data"); err != nil {
		t.Fatal(err)
	}
	server, requests := gofakes3.New(objects).Server(), 0
	pretendAmazon(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Body == nil {
			r.Body = http.NoBody
		}
		if r.Method == http.MethodPut {
			requests++
			body, _ := io.ReadAll(r.Body)
			if sum := md5.Sum(body); r.Header.Get("Content-MD5") != base64.StdEncoding.EncodeToString(sum[:]) {
				t.Errorf("%d bytes came with the checksum %q", len(body), r.Header.Get("Content-MD5"))
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			r.Header.Set("Content-Length", fmt.Sprint(len(body)))
		}
		server.ServeHTTP(w, r)
	})
	t.Setenv("AWS_ENDPOINT_URL", "https://127.0.0.1")
	s, data := mustOpen(t, "s3://data"), make([]byte, s3PartSize+1)
	for _, c := range []struct {
		size, requests int
		stream         bool
	}{{0, 1, false}, {0, 1, true}, {5, 1, false}, {5, 1, true}, {len(data), 1, false}, {len(data), 2, true}} {
		var r io.Reader = io.NewSectionReader(bytes.NewReader(data), 0, int64(c.size))
		if c.stream {
			r = io.MultiReader(r)
		}
		requests = 0
		if err := s.Put(t.Context(), "object", r, int64(c.size)); err != nil || requests != c.requests {
			t.Fatalf("%+v took %d requests: %v", c, requests, err)
		}
		if stored, err := objects.HeadObject("data", "object"); err != nil || stored.Size != int64(c.size) {
			t.Fatalf("%+v stored %+v, %v", c, stored, err)
		}
	}
}

// keepsToItsKeys checks that no request is sent while the keys are away, be that before the first request or after it.
func keepsToItsKeys(t *testing.T, setKeys func(there bool), awayAtFirst bool) {
	s := mustOpen(t, "s3://data")
	for _, there := range []bool{!awayAtFirst, true, false, true} {
		setKeys(there)
		if err := putWord(t, s); there && err != nil || !there && S3FaultOf(err) != S3Denied {
			t.Fatalf("keys are there: %v; the upload gave %v", there, err)
		}
	}
}

func wantSigned(t *testing.T, r *http.Request) {
	if r.Header.Get("Authorization") == "" {
		t.Errorf("%s %s was sent anonymously", r.Method, r.URL)
	}
}

func TestAFailedRefreshOfARoleIsNeverAnonymous(t *testing.T) {
	var roleThere bool
	pretendAmazon(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/role":
			wantSigned(t, r)
		case roleThere:
			fmt.Fprintf(w, `{"AccessKeyId": "id", "SecretAccessKey": "secret", "Expiration": %q}`, time.Now().Add(-time.Hour).Format(time.RFC3339))
		default:
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "")
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1/role")
	keepsToItsKeys(t, func(there bool) { roleThere = there }, true)
}

func TestAnEmptiedCredentialsFileIsNeverAnonymous(t *testing.T) {
	pretendAmazon(t, func(_ http.ResponseWriter, r *http.Request) { wantSigned(t, r) })
	file := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	keepsToItsKeys(t, func(there bool) {
		text := "[default]\n"
		if there {
			text += "aws_access_key_id = id\naws_secret_access_key = secret\n"
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}, false)
}
