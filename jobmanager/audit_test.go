package jobmanager

import (
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestTheAuditLogIsBounded(t *testing.T) {
	n := newSite(t).startLeader()
	const batch = 100
	for first := 0; first < maxChanges; first += batch {
		var fill transaction
		for i := first; i < first+batch; i++ {
			entry := must(proto.Marshal(&weirpb.Change{Format: changeFormat, Job: fmt.Sprint(i)}))
			fill.then = append(fill.then, clientv3.OpPut(fmt.Sprintf("%s%020d", changePrefix, i), string(entry)))
		}
		must(n.server.etcd.commit(t.Context(), "fill the audit log", time.Minute, fill))
	}
	if _, err := n.Cancel(t.Context(), &weirpb.JobRequest{Name: strings.Repeat("é", 1000)}); err == nil {
		t.Fatal("canceled a job that does not exist")
	}
	changes := must(n.server.ListChanges(t.Context(), &weirpb.ListChangesRequest{})).Changes
	oldest, newest := changes[0], changes[len(changes)-1]
	if len(changes) != maxChanges || oldest.Job != "1" || newest.Job != strings.Repeat("é", maxChangeRunes) || newest.Who != "cluster" || newest.Action != "cancel" {
		t.Errorf("the log has %d entries, from %v to %v", len(changes), oldest, newest)
	}
}
