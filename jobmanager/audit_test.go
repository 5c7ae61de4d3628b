package jobmanager

import (
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

func TestTheAuditLogIsBoundedAndFailuresPushOutNoChange(t *testing.T) {
	n := newSite(t).startLeader()
	const batch, full = 100, maxChanges + maxAttempts
	for first := 0; first < full; first += batch {
		var fill transaction
		for i := first; i < first+batch; i++ {
			prefix := changePrefix
			if i >= maxChanges {
				prefix = attemptPrefix
			}
			entry := must(proto.Marshal(&weirpb.Change{Format: changeFormat, Job: fmt.Sprint(i)}))
			fill.then = append(fill.then, clientv3.OpPut(fmt.Sprintf("%s%020d", prefix, i), string(entry)))
		}
		must(n.server.etcd.commit(t.Context(), "fill the audit log", time.Minute, fill))
	}
	if _, err := n.Cancel(t.Context(), &weirpb.JobRequest{Name: strings.Repeat("é", 1000)}); err == nil {
		t.Fatal("canceled a job that does not exist")
	}
	changes := must(n.server.ListChanges(t.Context(), &weirpb.ListChangesRequest{})).Changes
	oldest, newest := changes[0], changes[len(changes)-1]
	if len(changes) != full || oldest.Job != "0" || newest.Job != strings.Repeat("é", maxChangeRunes) || newest.Who != "cluster" || newest.Action != "cancel" {
		t.Errorf("after a failure the log has %d entries, from %v to %v", len(changes), oldest, newest)
	}

	conn := must(n.creds.Dial(n.server.config.Advertise))
	defer conn.Close()
	must(weirpb.NewAccessClient(conn).Admit(t.Context(), must(n.creds.Issue("ann", credentials.View, time.Now().Add(time.Hour))).Grant()))
	changes = must(n.server.ListChanges(t.Context(), &weirpb.ListChangesRequest{})).Changes
	oldest, newest = changes[0], changes[len(changes)-1]
	if len(changes) != full || oldest.Job != "1" || newest.Outcome != "done" {
		t.Errorf("after a change the log has %d entries, from %v to %v", len(changes), oldest, newest)
	}
}
