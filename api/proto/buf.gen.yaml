version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=github.com/weirstream/weir/api/proto
  - local: protoc-gen-go-grpc
    out: .
    opt: module=github.com/weirstream/weir/api/proto
