package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
)

const (
	defaultHTTPAddress = "127.0.0.1:8081"
	httpOff            = "off"
)

// listenHTTP opens the port of --http. The listener is nil if that is off.
func listenHTTP(address string) (net.Listener, error) {
	if address == httpOff {
		return nil, nil
	}
	if checkAddress("--http", address) != nil {
		return nil, wrongCallf("--http is %q: want HOST:PORT, such as %s, or %s", address, defaultHTTPAddress, httpOff)
	}
	return listen("--http", address)
}

// healthChecks answers /healthz while the process runs, and /readyz while ready says so.
func healthChecks(ready func() bool) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "not in touch with a leader", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

// serveHTTP serves until stop is called, which ends the requests under way.
func serveHTTP(listener net.Listener, handler http.Handler, log *zap.Logger) (stop func()) {
	server := &http.Server{
		Handler: handler, ErrorLog: zap.NewStdLog(log),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 256 << 10,
	}
	log.Info("serving HTTP", zap.Stringer("http", listener.Addr()))
	served := make(chan struct{})
	go func() {
		defer close(served)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer serving HTTP", zap.Error(err))
		}
	}()
	return func() {
		_ = server.Close()
		<-served
	}
}
