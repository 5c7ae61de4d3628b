package describe

import (
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestARollbackSaysWhatBecomesOfEachSink(t *testing.T) {
	at := func(id uint64) *weirpb.Completed {
		return &weirpb.Completed{Barrier: &weirpb.Barrier{Checkpoint: id}, Triggered: &timestamppb.Timestamp{Seconds: int64(id)}}
	}
	got := Rollback("orders", &weirpb.RollbackResponse{
		Checkpoint: at(7), Last: at(30), Committed: 28, FirstAttempt: 2, LastAttempt: 3, BinarySha256: []byte("0123456789"),
		Undoes: []*weirpb.RollbackPoint{{Checkpoint: at(7), Change: "upgrade"}},
		Sinks: []*weirpb.RollbackResponse_Sink{
			{Operator: "files", Present: true, ComesBack: true, Folder: "/out"},
			{Operator: "log", Present: true, WritesAtOnce: true},
			{Operator: "audit", ComesBack: true},
		},
		Splits: []*weirpb.RollbackResponse_Split{
			{Operator: "in", Name: "a", From: `{"Epoch":1,"Offset":5}`, To: `{"Epoch":1,"Offset":9}`},
			{Operator: "in", Name: "b", From: "3", To: "4"},
			{Operator: "in", Name: "c", To: "4"},
			{Operator: "in", Name: "orders #2", From: `{"Offset":5,"TopicID":[1],"Epoch":0}`, To: `{"Offset":9,"TopicID":[1],"Epoch":1}`},
		},
		MoreSplits: 2,
	})
	const want = `orders would go back to checkpoint 7 of 1970-01-01T00:00:07Z, with the binary 303132333435.
That undoes the upgrade after checkpoint 7.
Since then, in attempts 2 to 3, it has come as far as checkpoint 30 of 1970-01-01T00:00:30Z.
The output after checkpoint 28 may be committed only in part.
No output is taken back:
  sink "files" in /out keeps all that it has committed after checkpoint 7, and gets that stretch again
  sink "log" keeps all that it has written after checkpoint 7, and is then removed
  sink "audit" comes back, and gets all its output after checkpoint 7
This input is read again:
  source "in", a: Offset from 5 to 9
  source "in", b: from 3 to 4
  source "in", c: from its start
  source "in", topic orders partition 2: from offset 5 to offset 9
  and 2 more splits
`
	if got != want {
		t.Errorf("got:\n%s", got)
	}
}
