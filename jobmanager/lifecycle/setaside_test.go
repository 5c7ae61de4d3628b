package lifecycle

import (
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
)

func TestAnEditGivesEachSuspectAnotherTry(t *testing.T) {
	for _, erases := range []bool{false, true} {
		j, _ := newPhaseRig().cluster.find("job")
		j.record.Suspects = []*weirpb.Suspect{{Operator: "op", Hash: 1, Occurrence: 1, Reason: "ann is overdrawn"}}
		j.record.Operation = &weirpb.Operation{Step: &weirpb.Operation_Edit_{Edit: &weirpb.Operation_Edit{Erases: erases}}}
		j.recordEdit(edited{&weirpb.Completed{Barrier: &weirpb.Barrier{Checkpoint: 9}}, &weirpb.EditReport{}})
		if suspects := j.latest().Suspects; len(suspects) > 0 {
			t.Errorf("the job still has the suspects %v; the edit erases: %v", suspects, erases)
		}
	}
}

func TestACheckpointsStatusQuotesNoRecordAndChangesNoOther(t *testing.T) {
	shared := []*weirpb.Ack{{SetAside: []string{"the record 7"}, Cleared: []*weirpb.Suspect{{Reason: "7 is odd"}}}}
	if ack := withoutRecords(&weirpb.CheckpointStatus{Acks: shared}).Acks[0]; len(ack.SetAside)+len(ack.Cleared) > 0 {
		t.Errorf("the status has %v", ack)
	}
	if len(shared[0].SetAside)+len(shared[0].Cleared) != 2 {
		t.Errorf("the coordinator's acknowledgement has become %v", shared[0])
	}
}
