package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/weirstream/weir/stream"
)

const (
	requestTimeout = 10 * time.Second
	maxAnswerBytes = 16 << 20
)

// These errors are the registry's own answers, which time does not mend.
var (
	errUnknown   = errors.New("the registry does not have it")
	errRefused   = errors.New("the registry refused it")
	errForbidden = errors.New("the login is not allowed to do that")
)

// client is one subtask's link to a registry. It is safe for concurrent use.
type client struct {
	registry Registry
	s        *stream.Subtask
	login    *stream.Login

	schemas cache[uint32, registered]
	// denied is the latest id that the registry did not have.
	denied atomic.Int64
}

func newClient(r Registry, s *stream.Subtask) *client {
	return &client{registry: r, s: s, login: stream.NewLogin(s)}
}

// ask puts a question to each of the registry's servers in turn, until one answers.
// Its error is marked as retryable or fatal, unless it is errUnknown or errRefused.
func (c *client) ask(ctx context.Context, what string, question func(context.Context, *sr.Client) error) (err error) {
	for _, address := range c.registry.urls() {
		err = c.askOne(ctx, address, question)
		if err == nil {
			c.login.Worked()
			return nil
		}
		answered := errors.Is(err, errUnknown) || errors.Is(err, errRefused)
		err = fmt.Errorf("schema registry %s: %s: %w", address, what, err)
		if answered {
			break
		}
	}
	return err
}

// askOne connects anew for each question. Questions are rare, and so each uses the secrets as they are now.
func (c *client) askOne(ctx context.Context, address string, question func(context.Context, *sr.Client) error) error {
	api, err := c.connect(address)
	if err != nil {
		return c.login.Refused(err)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.explain(question(ctx, api))
}

func (c *client) connect(address string) (_ *sr.Client, err error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if c.registry.TLS != nil {
		transport.TLSClientConfig, err = c.registry.TLS.Config(c.s)
		if err != nil {
			return nil, err
		}
	}
	options := []sr.ClientOpt{sr.URLs(address), sr.UserAgent("weir"), sr.HTTPClient(&http.Client{
		Transport: bounded{transport},
		// A redirect could take the login to another server, or out of TLS.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})}
	var secret string
	switch r := c.registry; {
	case r.Password != "":
		secret, err = r.Password.Read(c.s)
		options = append(options, sr.BasicAuth(r.User, secret))
	case r.Token != "":
		secret, err = r.Token.Read(c.s)
		options = append(options, sr.BearerToken(secret))
	}
	if err != nil {
		return nil, err
	}
	return sr.NewClient(options...)
}

// bounded is a transport whose answers end after maxAnswerBytes.
type bounded struct{ http.RoundTripper }

func (b bounded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}

// explain sorts an error into the registry's own answers, mistakes in the settings, and outages.
// Only the registry's own code says that it lacks something: a proxy's 404 does not.
func (c *client) explain(err error) error {
	answer, answered := errors.AsType[*sr.ResponseError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case untrusted || errors.Is(err, http.ErrSchemeMismatch) || op != nil && op.Op == "remote error":
		return c.login.Refused(fmt.Errorf("no secure connection: check Registry.URL and Registry.TLS: %w", err))
	case !answered:
		return stream.Retryable(err)
	}
	words := fmt.Sprintf("status %d: %.1000s", answer.StatusCode, answer)
	switch status := answer.StatusCode; {
	case status == http.StatusNotFound && answer.ErrorCode > 40400 && answer.ErrorCode < 40500:
		c.login.Worked()
		return fmt.Errorf("%w (%s)", errUnknown, words)
	case status == http.StatusConflict || status == http.StatusUnprocessableEntity:
		return fmt.Errorf("%w (%s)", errRefused, words)
	case status == http.StatusUnauthorized:
		return c.login.Refused(fmt.Errorf("the login was refused: check the User, Password or Token (%s)", words))
	case status == http.StatusForbidden:
		return c.login.Refused(fmt.Errorf("%w (%s)", errForbidden, words))
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return stream.Retryable(errors.New(words))
	}
	return c.login.Refused(fmt.Errorf("that is not how a schema registry answers: check Registry.URL (%s)", words))
}
