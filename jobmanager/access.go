package jobmanager

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/internal/credentials"
)

// rules says who may make each call to a JobManager. A new call is refused until it has a line here.
// A call that changes something also needs a case in describeChange.
var rules = credentials.Rules{
	weirpb.JobManager_GetCluster_FullMethodName:     {credentials.View},
	weirpb.JobManager_ListJobs_FullMethodName:       {credentials.View},
	weirpb.JobManager_GetJob_FullMethodName:         {credentials.View},
	weirpb.JobManager_GetHistory_FullMethodName:     {credentials.View},
	weirpb.JobManager_WatchJob_FullMethodName:       {credentials.View},
	weirpb.JobManager_Logs_FullMethodName:           {credentials.View},
	weirpb.JobManager_ListSavepoints_FullMethodName: {credentials.View},
	weirpb.JobManager_GetDashboard_FullMethodName:   {credentials.View},
	weirpb.Access_GetRoster_FullMethodName:          {credentials.View},
	weirpb.Access_ListChanges_FullMethodName:        {credentials.View},

	weirpb.JobManager_Savepoint_FullMethodName:      {credentials.Operate},
	weirpb.JobManager_Rescale_FullMethodName:        {credentials.Operate},
	weirpb.JobManager_Cancel_FullMethodName:         {credentials.Operate},
	weirpb.JobManager_Resume_FullMethodName:         {credentials.Operate},
	weirpb.JobManager_Rollback_FullMethodName:       {credentials.Operate},
	weirpb.JobManager_Profile_FullMethodName:        {credentials.Operate},
	weirpb.JobManager_ReadState_FullMethodName:      {credentials.Operate},
	weirpb.JobManager_IssueReadToken_FullMethodName: {credentials.Operate},

	weirpb.JobManager_OpenTransfer_FullMethodName:  {credentials.Deploy},
	weirpb.JobManager_CloseTransfer_FullMethodName: {credentials.Deploy},
	weirpb.JobManager_Submit_FullMethodName:        {credentials.Deploy},
	weirpb.JobManager_Upgrade_FullMethodName:       {credentials.Deploy},
	weirpb.JobManager_EditState_FullMethodName:     {credentials.Deploy},
	weirpb.JobManager_Delete_FullMethodName:        {credentials.Deploy},

	weirpb.JobManager_Control_FullMethodName: {credentials.Daemon},

	weirpb.Access_Admit_FullMethodName:  {credentials.Cluster},
	weirpb.Access_Revoke_FullMethodName: {credentials.Cluster},

	// guardedStorage narrows these by the object's name.
	weirpb.Storage_Get_FullMethodName:    {credentials.Operate, credentials.Daemon},
	weirpb.Storage_List_FullMethodName:   {credentials.Operate, credentials.Daemon},
	weirpb.Storage_Put_FullMethodName:    {credentials.Deploy, credentials.Daemon},
	weirpb.Storage_Delete_FullMethodName: {credentials.Deploy, credentials.Daemon},
}

// checkDestination keeps the choice of a savepoint's place to those who may run code anyway. The JobManager writes
// there with its own rights, to its disk or to any server that the URL names.
func checkDestination(ctx context.Context, request *weirpb.SavepointRequest) error {
	if request.To == nil {
		return nil
	}
	return credentials.CallerOf(ctx).May("a savepoint with --to", credentials.Deploy)
}

// guardedStorage is the storage that the JobManager serves to other processes. Daemons reach all of it. People change only
// transfers, and only those who may deploy read them, since a binary may hold secrets. It also refuses binaries that are too large.
type guardedStorage struct{ storage.Storage }

func isTransfer(name string) bool {
	parts := strings.Split(name, "/")
	return len(parts) > 4 && parts[0]+"/" == systemFolder && parts[2] == transfersFolder
}

func mayRead(ctx context.Context, name string) error {
	// No job's name starts with a dot. Checking no more than that also holds on a disk that ignores letter case.
	if !strings.HasPrefix(name, ".") {
		return nil
	}
	return credentials.CallerOf(ctx).May("reading "+name, credentials.Deploy, credentials.Daemon)
}

func mayChange(ctx context.Context, name string) error {
	if isTransfer(name) {
		return nil
	}
	return credentials.CallerOf(ctx).May("changing "+name, credentials.Daemon)
}

func (g guardedStorage) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := mayRead(ctx, name); err != nil {
		return nil, err
	}
	return g.Storage.Get(ctx, name)
}

func (g guardedStorage) List(ctx context.Context, prefix string) ([]storage.Object, error) {
	objects, err := g.Storage.List(ctx, prefix)
	return slices.DeleteFunc(objects, func(o storage.Object) bool { return mayRead(ctx, o.Name) != nil }), err
}

func (g guardedStorage) Put(ctx context.Context, name string, r io.Reader, size int64) error {
	if err := mayChange(ctx, name); err != nil {
		return err
	}
	if isTransfer(name) && path.Base(name) == binaryName && size > weirpb.MaxBinarySize {
		return fmt.Errorf("the binary is over the limit of %d MiB", weirpb.MaxBinarySize>>20)
	}
	return g.Storage.Put(ctx, name, r, size)
}

func (g guardedStorage) Delete(ctx context.Context, name string) error {
	if err := mayChange(ctx, name); err != nil {
		return err
	}
	return g.Storage.Delete(ctx, name)
}
