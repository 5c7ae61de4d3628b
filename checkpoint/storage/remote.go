package storage

import (
	"context"
	"fmt"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weirpb "github.com/weirstream/weir/api/proto"
)

// chunkSize is the most data that one message carries.
const chunkSize = 256 << 10

// Remote returns the storage that the other end of conn has passed to [Register].
func Remote(conn grpc.ClientConnInterface) Storage { return remote{weirpb.NewStorageClient(conn)} }

type remote struct{ client weirpb.StorageClient }

func (s remote) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	if err := checkName(name); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.client.Put(ctx)
	if err != nil {
		return fromStatus(name, err)
	}
	err = stream.Send(&weirpb.StoragePutRequest{Name: name, Size: size})
	if err == nil {
		err = sendChunks(&exactReader{ctx, r, size}, func(data []byte) error {
			return stream.Send(&weirpb.StoragePutRequest{Data: data})
		})
	}
	// Send returns io.EOF when the server has ended the call, and leaves the reason to the reply.
	if err != nil && err != io.EOF {
		return fmt.Errorf("write %s: %w", name, err)
	}
	_, err = stream.CloseAndRecv()
	return fromStatus(name, err)
}

func (s remote) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	stream, err := s.client.Get(ctx, &weirpb.StorageGetRequest{Name: name})
	if err != nil {
		cancel()
		return nil, fromStatus(name, err)
	}
	r := &chunkReader{next: func() ([]byte, error) {
		response, err := stream.Recv()
		return response.GetData(), fromStatus(name, err)
	}}
	r.data, r.err = r.next()
	if r.err != nil && r.err != io.EOF {
		cancel()
		return nil, r.err
	}
	return download{r, cancel}, nil
}

type download struct {
	io.Reader
	cancel context.CancelFunc
}

func (d download) Close() error {
	d.cancel()
	return nil
}

func (s remote) List(ctx context.Context, prefix string) ([]Object, error) {
	if err := checkPrefix(prefix); err != nil {
		return nil, err
	}
	stream, err := s.client.List(ctx, &weirpb.StorageListRequest{Prefix: prefix})
	if err != nil {
		return nil, fromStatus(prefix, err)
	}
	var objects []Object
	for {
		response, err := stream.Recv()
		if err == io.EOF {
			return objects, nil
		}
		if err != nil {
			return nil, fromStatus(prefix, err)
		}
		for _, o := range response.Objects {
			objects = append(objects, Object{Name: o.Name, Size: o.Size, Modified: o.Modified.AsTime()})
		}
	}
}

func (s remote) Delete(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	_, err := s.client.Delete(ctx, &weirpb.StorageDeleteRequest{Name: name})
	return fromStatus(name, err)
}

func fromStatus(name string, err error) error {
	switch {
	case err == nil || err == io.EOF:
		return err
	case status.Code(err) == codes.NotFound:
		return notFound(name)
	}
	return fmt.Errorf("the JobManager's storage: %s", status.Convert(err).Message())
}

// sendChunks passes all of r to send. Each piece is valid only during the call.
func sendChunks(r io.Reader, send func([]byte) error) error {
	buffer := make([]byte, chunkSize)
	for {
		n, err := r.Read(buffer)
		if n > 0 {
			if err := send(buffer[:n]); err != nil {
				return err
			}
		}
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// chunkReader joins the pieces that next returns.
type chunkReader struct {
	next func() ([]byte, error)
	data []byte
	err  error
}

func (c *chunkReader) Read(p []byte) (int, error) {
	for len(c.data) == 0 {
		if c.err != nil {
			return 0, c.err
		}
		c.data, c.err = c.next()
	}
	n := copy(p, c.data)
	c.data = c.data[n:]
	return n, nil
}
