package registrytest

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"
)

// StartApicurio starts a real registry: the runner jar of Apicurio Registry 2 that WEIR_TEST_APICURIO names.
func StartApicurio(t testing.TB) *Registry {
	jar := os.Getenv("WEIR_TEST_APICURIO")
	if jar == "" {
		t.Fatal("WEIR_TEST_APICURIO is not set: run make test-connectors")
	}
	reserved, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := reserved.Addr().(*net.TCPAddr)
	_ = reserved.Close()
	server := exec.Command("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Dquarkus.log.level=ERROR", "-Dquarkus.http.host=127.0.0.1", fmt.Sprint("-Dquarkus.http.port=", address.Port), "-jar", jar)
	server.Dir, server.Stdout, server.Stderr = t.TempDir(), t.Output(), t.Output()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	api := &url.URL{Scheme: "http", Host: address.String(), Path: "/apis/ccompat/v6"}
	for deadline := time.Now().Add(3 * time.Minute); !answers(api); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("Apicurio Registry did not start")
		}
	}
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(api) }}
	// Apicurio's database in memory fails one of two writes that come at once, so requests take turns.
	var turn sync.Mutex
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		proxy.ServeHTTP(w, r)
	}))
}

func answers(api *url.URL) bool {
	response, err := (&http.Client{Timeout: time.Minute}).Get(api.JoinPath("subjects").String())
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}
