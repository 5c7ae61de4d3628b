package worker

import "github.com/weirstream/weir/taskmanager/task"

var failureOf = task.FailureOf
