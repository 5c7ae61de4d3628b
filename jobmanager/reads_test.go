package jobmanager

import (
	"net"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestAJobOfTheFirstReleaseCannotBeRead(t *testing.T) {
	s := newSite(t)
	// Such a worker's port has no service for reads.
	port, worker := must(net.Listen("tcp", "127.0.0.1:0")), s.creds.NewServer(nil)
	var serving sync.WaitGroup
	serving.Go(func() { _ = worker.Serve(port) })
	defer serving.Wait()
	defer worker.Stop()

	n := s.startLeader()
	n.addMachine(machine{id: "fake", address: port.Addr().String()})
	n.submit("job", "keyed")
	_, err := n.ReadState(t.Context(), &weirpb.ReadStateRequest{Job: "job", State: "op/value", Keys: [][]byte{[]byte("ann")}})
	s.expectRefusal(err, codes.FailedPrecondition, "build it anew")
}
