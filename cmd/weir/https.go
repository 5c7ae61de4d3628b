package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
)

// httpsFlags name the certificate with which a JobManager serves --http.
type httpsFlags struct{ certificate, key string }

func (f *httpsFlags) define(flags *pflag.FlagSet) {
	flags.StringVar(&f.certificate, "http-cert", "", "serve --http over TLS, with the certificate in this PEM `file`")
	flags.StringVar(&f.key, "http-key", "", "the PEM `file` with that certificate's key")
}

// secure returns the listener to serve --http on, and the scheme of its URLs.
func (f *httpsFlags) secure(web net.Listener, log *zap.Logger) (secured net.Listener, scheme string, err error) {
	if (f.certificate == "") != (f.key == "") {
		return nil, "", wrongCallf("--http-cert and --http-key need each other")
	}
	if f.certificate == "" {
		if !web.Addr().(*net.TCPAddr).IP.IsLoopback() {
			log.Warn("the dashboard's tokens cross the network in the clear: pass --http-cert and --http-key, unless a proxy adds TLS")
		}
		return web, "http", nil
	}
	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		pair, err := tls.LoadX509KeyPair(f.certificate, f.key)
		if err == nil {
			current.Store(&pair)
		}
		return err
	}
	if err := load(); err != nil {
		return nil, "", fmt.Errorf("--http-cert and --http-key: %w", err)
	}
	// Each connection reads the files, so a renewed certificate needs no restart.
	return tls.NewListener(web, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		_ = load() // While only one of the files has been replaced, the former pair goes on serving.
		return current.Load(), nil
	}}), "https", nil
}
