package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestReadyExitsAsTheDaemonAnswers(t *testing.T) {
	for status, want := range map[int]int{http.StatusOK: 0, http.StatusServiceUnavailable: exitFailed} {
		mux := http.NewServeMux()
		mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		daemon := httptest.NewServer(mux)
		defer daemon.Close()
		if got := execute(t.Context(), []string{"ready", daemon.Listener.Addr().String()}); got != want {
			t.Errorf("exit %d after status %d, want %d", got, status, want)
		}
	}
}
