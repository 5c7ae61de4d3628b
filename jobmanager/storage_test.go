package jobmanager

import (
	"slices"
	"testing"

	"github.com/weirstream/weir/checkpoint"
)

func TestAPeerMayDeleteOnlyTheFilesOfFollowers(t *testing.T) {
	s := newSite(t)
	n := s.startLeader()
	file := checkpoint.FileName(3, 1, checkpoint.FollowersName(1, 2)+"op-0.entries")
	for name, want := range map[string]bool{
		"job/run/" + file:                      true,
		"job/run/chk-3-1/op-0.entries":         false,
		"job/savepoints/first/" + file:         false,
		"job/savepoints/first/followers-1-2/a": false,
	} {
		must(checkpoint.WriteObject(t.Context(), n.remote, name, []byte("state")))
		err := n.remote.Delete(t.Context(), name)
		if (err == nil) != want || slices.Contains(s.files(""), name) == want {
			t.Errorf("deleting %s gives %v, want it deleted: %v", name, err, want)
		}
	}
}
