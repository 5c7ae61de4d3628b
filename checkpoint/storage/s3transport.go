package storage

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

const (
	s3DialTimeout  = 10 * time.Second
	s3StallTimeout = 30 * time.Second
	maxS3ErrorSize = 1 << 20
)

// s3Transport fails a request whose connection has moved no byte for s3StallTimeout.
var s3Transport http.RoundTripper = &http.Transport{
	Proxy: http.ProxyFromEnvironment,
	DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: s3DialTimeout}).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return stallConn{conn}, nil
	},
	MaxIdleConnsPerHost: 16,
	IdleConnTimeout:     s3StallTimeout / 2,
	DisableCompression:  true,
}

type stallConn struct{ net.Conn }

func (c stallConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(s3StallTimeout))
	return c.Conn.Read(p)
}

func (c stallConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(s3StallTimeout))
	return c.Conn.Write(p)
}

// onlyS3Answers turns an answer that did not come from S3 into a failure of the
// connection. Without it, minio-go would read the bare 404 of a gateway that has
// lost its route as NoSuchKey, and a maintenance page as an empty listing.
type onlyS3Answers struct{ next http.RoundTripper }

func (t onlyS3Answers) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	switch status := response.StatusCode; {
	case status < http.StatusMultipleChoices:
		// An object may be a web page, but then it has an ETag.
		if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/html") || response.Header.Get("ETag") != "" || response.ContentLength == 0 {
			return response, nil
		}
	case request.Method == http.MethodHead, status == http.StatusRequestedRangeNotSatisfiable:
		// The answer to HEAD has no body to judge it by, so [S3Client.Stat] asks again.
		return response, nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxS3ErrorSize))
	if err != nil {
		return nil, err
	}
	var own minio.ErrorResponse
	if xml.Unmarshal(body, &own) != nil || own.Code == "" {
		return nil, fmt.Errorf("the answer %q is not in S3's format, so it may come from a gateway or a proxy", response.Status)
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}
