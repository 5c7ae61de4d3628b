package s3test

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
)

// A test has no server to spare, so its clients need not pause between the tries of a request.
func init() { minio.DefaultRetryUnit = time.Millisecond }

// An Answer is what a server in trouble says to every request.
type Answer struct {
	Name        string
	Status      int
	ContentType string
	Body        string
}

func ownError(status int, code string) Answer {
	return Answer{code, status, "application/xml", fmt.Sprintf("<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)}
}

// BareNotFound is what a gateway says when it has lost its route.
var BareNotFound = Answer{"bare 404", http.StatusNotFound, "", ""}

// AccessDenied is S3's own refusal of the keys.
var AccessDenied = ownError(http.StatusForbidden, "AccessDenied")

// PassingTroubles are answers of gateways and of S3 that say nothing about any object, and that time may mend.
var PassingTroubles = []Answer{
	BareNotFound,
	{"404 page", http.StatusNotFound, "text/html", "<html><body>no route</body></html>"},
	{"bare 403", http.StatusForbidden, "", ""},
	{"bare 400", http.StatusBadRequest, "", ""},
	{"redirect", http.StatusFound, "text/plain", "log in first"},
	{"maintenance page", http.StatusOK, "text/html", "<html><body>back soon</body></html>"},
	AccessDenied,
	ownError(http.StatusBadRequest, "ExpiredToken"),
}

// An Outage makes a fake server give one answer to every request. Pass its Wrap to [Fake].
type Outage struct {
	answer atomic.Pointer[Answer]
	// Answered counts the requests that did not reach the server.
	Answered atomic.Int64
}

// Begin starts the outage.
func (o *Outage) Begin(answer Answer) { o.answer.Store(&answer) }

// End ends it.
func (o *Outage) End() { o.answer.Store(nil) }

// Wrap puts the outage in front of a server.
func (o *Outage) Wrap(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := o.answer.Load()
		if answer == nil {
			server.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", answer.ContentType)
		w.WriteHeader(answer.Status)
		_, _ = io.WriteString(w, answer.Body)
		o.Answered.Add(1)
	})
}
