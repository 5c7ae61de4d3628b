package storage

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

// objectsPerMessage keeps a listing's messages small, however long it is.
const objectsPerMessage = 500

// Register serves s to the clients that [Remote] makes.
func Register(registrar grpc.ServiceRegistrar, s Storage) {
	weirpb.RegisterStorageServer(registrar, &server{storage: s})
}

type server struct {
	weirpb.UnimplementedStorageServer
	storage Storage
}

func (s *server) Put(stream weirpb.Storage_PutServer) error {
	header, err := stream.Recv()
	if err != nil {
		return err
	}
	var request weirpb.StoragePutRequest // [ServerCodec] uses its buffer again.
	r := &chunkReader{next: func() ([]byte, error) {
		if err := stream.RecvMsg(&request); err != nil {
			return nil, err
		}
		return request.Data, nil
	}}
	if err := s.storage.Put(stream.Context(), header.Name, r, header.Size); err != nil {
		return toStatus(err)
	}
	return stream.SendAndClose(&weirpb.StoragePutResponse{})
}

func (s *server) Get(request *weirpb.StorageGetRequest, stream weirpb.Storage_GetServer) error {
	r, err := s.storage.Get(stream.Context(), request.Name)
	if err != nil {
		return toStatus(err)
	}
	defer r.Close()
	return toStatus(sendChunks(r, func(data []byte) error {
		return stream.Send(&weirpb.StorageGetResponse{Data: data})
	}))
}

func (s *server) List(request *weirpb.StorageListRequest, stream weirpb.Storage_ListServer) error {
	objects, err := s.storage.List(stream.Context(), request.Prefix)
	if err != nil {
		return toStatus(err)
	}
	for page := range slices.Chunk(objects, objectsPerMessage) {
		response := &weirpb.StorageListResponse{}
		for _, o := range page {
			response.Objects = append(response.Objects,
				&weirpb.StorageListResponse_Object{Name: o.Name, Size: o.Size, Modified: timestamppb.New(o.Modified)})
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) Delete(ctx context.Context, request *weirpb.StorageDeleteRequest) (*weirpb.StorageDeleteResponse, error) {
	return &weirpb.StorageDeleteResponse{}, toStatus(s.storage.Delete(ctx, request.Name))
}

func toStatus(err error) error {
	switch {
	case err == nil:
		return nil
	case status.Code(err) == codes.PermissionDenied:
		return err
	case errors.Is(err, ErrNotFound):
		return status.Error(codes.NotFound, err.Error())
	case errors.Is(err, ErrBadName):
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return status.Error(codes.Unavailable, err.Error())
}
