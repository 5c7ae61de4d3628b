package jobmanager

import (
	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/internal/credentials"
)

// rules says who may make each call to a JobManager. A new call is refused until it has a line here.
var rules = credentials.Rules{
	weirpb.JobManager_GetCluster_FullMethodName:     {credentials.View},
	weirpb.JobManager_ListJobs_FullMethodName:       {credentials.View},
	weirpb.JobManager_GetJob_FullMethodName:         {credentials.View},
	weirpb.JobManager_GetHistory_FullMethodName:     {credentials.View},
	weirpb.JobManager_WatchJob_FullMethodName:       {credentials.View},
	weirpb.JobManager_Logs_FullMethodName:           {credentials.View},
	weirpb.JobManager_ListSavepoints_FullMethodName: {credentials.View},
	weirpb.JobManager_GetDashboard_FullMethodName:   {credentials.View},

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

	weirpb.Storage_Get_FullMethodName:    {credentials.Operate, credentials.Daemon},
	weirpb.Storage_List_FullMethodName:   {credentials.Operate, credentials.Daemon},
	weirpb.Storage_Put_FullMethodName:    {credentials.Deploy, credentials.Daemon},
	weirpb.Storage_Delete_FullMethodName: {credentials.Deploy, credentials.Daemon},
}
