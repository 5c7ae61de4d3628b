//go:build operations

package access

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirstream/weir/e2e/cluster"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type site struct {
	*cluster.Cluster
	t *testing.T
}

// issue returns the path of new credentials.
func (s site) issue(name, role string) string {
	s.t.Helper()
	return s.Must("credentials", "issue", name, "--role", role, "--to", filepath.Join(s.t.TempDir(), "credentials.pem"))
}

// as puts a credentials file before a command's arguments.
func as(file string, args ...string) []string {
	return append([]string{"--credentials", file}, args...)
}

// link returns the dashboard's URL and token, as `weir ui` prints them.
func (s site) link(file string, flags ...string) (url, token string) {
	s.t.Helper()
	url, token, _ = strings.Cut(s.Must(append(as(file, "ui"), flags...)...), "/#token=")
	return url, token
}

// request makes an HTTP request with a bearer token. Its body is an empty JSON object.
func (s site) request(client *http.Client, method, url, token string) (code int, body string) {
	return s.send(client, method, url, token, "{}")
}

func (s site) send(client *http.Client, method, url, token, content string) (code int, body string) {
	request := must(http.NewRequestWithContext(s.t.Context(), method, url, strings.NewReader(content)))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := client.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}
