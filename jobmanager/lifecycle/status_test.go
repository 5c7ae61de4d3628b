package lifecycle

import (
	"slices"
	"testing"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/trouble"
)

func TestTheStatusHasTheTroublesOfOldAndNewWorkers(t *testing.T) {
	r := newPhaseRig()
	typed := []*weirpb.Trouble{{Kind: weirpb.Trouble_STORAGE, Action: "upload", Position: "part", Error: "503"}}
	for worker, stats := range []*weirpb.Stats{
		{Troubles: []string{`operator "out": commit checkpoint 2: refused`}},
		{TroubleDetails: typed, Troubles: trouble.Sentences(typed)},
	} {
		says(worker, &weirpb.Event{Event: &weirpb.Event_Stats{Stats: stats}})(r)
	}

	job, err := r.cluster.Summary("job")
	if err != nil {
		t.Fatal(err)
	}
	want := []string{`a: operator "out": commit checkpoint 2: refused`, "b: upload part: 503"}
	if got := trouble.Sentences(job.TroubleDetails); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
	if kind := job.TroubleDetails[0].Kind; kind != weirpb.Trouble_COMMIT {
		t.Errorf("the old worker's trouble has the kind %v", kind)
	}
}
