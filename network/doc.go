// Package network moves batches of records between the subtasks of one attempt.
//
// A channel joins one subtask to another along an edge. Its sending end is an
// [Outlet], and all the channels into a subtask meet in its [Gate]. Between
// workers, a [Mesh] carries the channels on gRPC streams.
//
// Nothing queues at the sender: a batch leaves at once, and its gate always
// takes it. Credit bounds what is under way, because a task that has used up a
// channel's credit stops taking input. So a blocked channel never stalls
// another, and a barrier never waits to be sent.
//
// The package does not know the records' types. A batch is bytes and a count.
package network
