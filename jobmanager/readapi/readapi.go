// Package readapi is all that a JobManager's --reads port serves: the HTTP call by which other services read keyed
// state, and the wire that the Go client uses in its place. docs/operation/operations.md has the call and its statuses.
//
// The keys of one subtask are read at one moment, and no read renews a TTL. Too many reads wait,
// and the status is 429, when 256 wait for a subtask, 1,024 for the job, or 16 MiB of answers for a checkpoint.
package readapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
	"github.com/weirstream/weir/internal/stateread"
)

// transferTimeout is how long a caller may take to send its request, and to take its answer.
const transferTimeout = 10 * time.Second

// Read answers a request for the issuer of its token. Its errors have gRPC codes.
type Read func(context.Context, credentials.Caller, *weirpb.ReadStateRequest) (*weirpb.ReadStateResponse, error)

const badToken = "the token is missing, wrong, expired or for another job: make one with `weir state token`"

// New returns the handler of the port. Serve it only over TLS, since each request has a token.
// An HTTP server does not close the connections that have become wires, so they last until ctx ends.
func New(ctx context.Context, creds *credentials.Credentials, read Read) http.Handler {
	issuerOf := func(r *http.Request) (credentials.Caller, bool) {
		token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		issuer, good := creds.ReadIssuer(r.PathValue("job"), token)
		return issuer, ok && good
	}
	mux := http.NewServeMux()
	handle := func(method string, serve func(http.ResponseWriter, *http.Request, credentials.Caller)) {
		mux.HandleFunc(method+" "+stateread.Path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			issuer, ok := issuerOf(r)
			if !ok {
				w.Header().Set("WWW-Authenticate", "Bearer")
				http.Error(w, badToken, http.StatusUnauthorized)
				return
			}
			serve(w, r, issuer)
		})
	}
	handle(http.MethodGet, func(w http.ResponseWriter, r *http.Request, issuer credentials.Caller) {
		admits := func() bool {
			_, ok := issuerOf(r)
			return ok
		}
		serveWire(ctx, w, r, issuer, admits, read)
	})
	handle(http.MethodPost, func(w http.ResponseWriter, r *http.Request, issuer credentials.Caller) {
		answer, err := answerInJSON(w, r, issuer, read)
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout)) // Only a test's writer has no deadlines.
		if err != nil {
			failure := status.Convert(err)
			http.Error(w, failure.Message(), httpStatus(failure.Code()))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(answer) // It fails only if the caller has left.
	})
	return mux
}

func answerInJSON(w http.ResponseWriter, r *http.Request, issuer credentials.Caller, read Read) ([]byte, error) {
	body, err := readBody(w, r)
	if err != nil {
		return nil, err
	}
	request := &weirpb.ReadStateRequest{Job: r.PathValue("job")}
	if err := parseJSON(body, request); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, `want a body such as {"state":"OPERATOR/STATE","keys":["ann"],"final":false}: %v`, err)
	}
	response, err := read(r.Context(), issuer, request)
	if err != nil {
		return nil, err
	}
	return formatJSON(request, response)
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	controller := http.NewResponseController(w)
	_ = controller.SetReadDeadline(time.Now().Add(transferTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, stateread.MaxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, stateread.ErrRequestTooLarge
	}
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "read the request: %v", err)
	}
	_ = controller.SetReadDeadline(time.Time{}) // Otherwise it would end a request that waits for a checkpoint.
	return body, nil
}

func httpStatus(code codes.Code) int {
	switch code {
	case codes.InvalidArgument:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.NotFound:
		return http.StatusNotFound
	case codes.FailedPrecondition:
		return http.StatusConflict
	case codes.OutOfRange:
		return http.StatusRequestEntityTooLarge
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	case codes.DeadlineExceeded:
		return http.StatusGatewayTimeout
	}
	return http.StatusInternalServerError
}

// parseJSON refuses unknown members, so that a misspelled "final" does not get an answer that may be rolled back.
func parseJSON(body []byte, request *weirpb.ReadStateRequest) error {
	var in struct {
		State string            `json:"state"`
		Keys  []json.RawMessage `json:"keys"`
		Final bool              `json:"final"`
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil {
		return err
	}
	if _, err := decoder.Token(); err != io.EOF {
		return errors.New("the body goes on after the object")
	}
	request.State, request.Final, request.Form = in.State, in.Final, weirpb.ReadStateRequest_JSON
	for _, key := range in.Keys {
		request.Keys = append(request.Keys, key)
	}
	return nil
}

type result struct {
	Key   json.RawMessage `json:"key"`
	Found bool            `json:"found"`
	// One of the rest is set if the key is found, by the kind of the state.
	Value    json.RawMessage   `json:"value,omitempty"`
	Elements []json.RawMessage `json:"elements,omitempty"`
	Entries  []mapEntry        `json:"entries,omitempty"`
}

type mapEntry struct {
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`
}

func formatJSON(request *weirpb.ReadStateRequest, response *weirpb.ReadStateResponse) ([]byte, error) {
	out := struct {
		Final   bool     `json:"final"`
		Results []result `json:"results"`
	}{Final: request.Final}
	for _, keyState := range response.Keys {
		r := result{Key: keyState.Key, Found: len(keyState.Entries) > 0}
		for _, e := range keyState.Entries {
			switch response.Types.GetKind() {
			case weirpb.State_LIST:
				r.Elements = append(r.Elements, e.Value)
			case weirpb.State_MAP:
				r.Entries = append(r.Entries, mapEntry{e.MapKey, e.Value})
			default:
				r.Value = e.Value
			}
		}
		out.Results = append(out.Results, r)
	}
	text, err := json.Marshal(out)
	return append(text, '\n'), err
}
