package taskmanager

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	weirpb "github.com/weirstream/weir/api/proto"
)

// erasurePatience is a little less than the leader waits for the answer.
const erasurePatience = 50 * time.Second

// awaitErasure returns once the data folder has nothing that a run left before a key was erased from it. It removes
// nothing itself: the run has a new local name, so its old folders go as those of a deleted job do.
func awaitErasure(ctx context.Context, dataDir string, erased *weirpb.Query_Erased) error {
	ctx, cancel := context.WithTimeout(ctx, erasurePatience)
	defer cancel()
	for poll := time.Tick(20 * time.Millisecond); ; {
		err := checkErased(dataDir, erased)
		if err == nil {
			return nil
		}
		select {
		case <-poll:
		case <-ctx.Done():
			return err
		}
	}
}

// checkErased names a folder that has the run's id in its name, and does not end in the run's local name.
func checkErased(dataDir string, erased *weirpb.Query_Erased) error {
	for _, kind := range []string{"scratch", "copies", "mirrors", "logs"} {
		folders, err := os.ReadDir(filepath.Join(dataDir, kind))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, folder := range folders {
			if name := folder.Name(); strings.Contains(name, erased.Run) && !strings.HasSuffix(name, erased.LocalName) {
				return fmt.Errorf("%s has not been removed", filepath.Join(dataDir, kind, name))
			}
		}
	}
	return nil
}
