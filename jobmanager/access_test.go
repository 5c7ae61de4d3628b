package jobmanager

import (
	"testing"

	"google.golang.org/grpc"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestEveryCallHasARole(t *testing.T) {
	for _, service := range []grpc.ServiceDesc{weirpb.JobManager_ServiceDesc, weirpb.Access_ServiceDesc, weirpb.Storage_ServiceDesc} {
		var names []string
		for _, method := range service.Methods {
			names = append(names, method.MethodName)
		}
		for _, stream := range service.Streams {
			names = append(names, stream.StreamName)
		}
		for _, name := range names {
			if len(rules["/"+service.ServiceName+"/"+name]) == 0 {
				t.Errorf("%s.%s has no line in rules, so it is refused to everybody", service.ServiceName, name)
			}
		}
	}
}
