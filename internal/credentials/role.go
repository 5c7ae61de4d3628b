package credentials

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A Role says what the holder of some credentials may do.
type Role string

const (
	// View may look at jobs and read their logs.
	View Role = "view"
	// Operate may also read state, and stop, resume, rescale and roll back jobs.
	Operate Role = "operate"
	// Deploy may also run new code, edit state, and delete jobs.
	Deploy Role = "deploy"
	// Daemon is the role of a TaskManager and its workers. It includes none of the three above.
	Daemon Role = "daemon"
	// Cluster is the role of the cluster's own credentials, which JobManagers hold. It includes all the others.
	Cluster Role = "cluster"
)

var included = map[Role][]Role{
	View:    {View},
	Operate: {View, Operate},
	Deploy:  {View, Operate, Deploy},
	Daemon:  {Daemon},
	Cluster: {View, Operate, Deploy, Daemon, Cluster},
}

// Includes reports whether r may do all that other may. An unknown role includes nothing.
func (r Role) Includes(other Role) bool { return slices.Contains(included[r], other) }

// Included returns every role that r includes, itself among them.
func (r Role) Included() []Role { return slices.Clone(included[r]) }

// Rules lists the roles that may make each gRPC call, by the call's full name. A role that includes a listed
// one may make the call too. A call that is not listed is refused to everybody.
type Rules map[string][]Role

// With gives every call of some services to a role, and returns r.
func (r Rules) With(role Role, services ...grpc.ServiceDesc) Rules {
	for _, service := range services {
		for _, method := range service.Methods {
			r["/"+service.ServiceName+"/"+method.MethodName] = []Role{role}
		}
		for _, stream := range service.Streams {
			r["/"+service.ServiceName+"/"+stream.StreamName] = []Role{role}
		}
	}
	return r
}

// A Caller is whoever has made a gRPC call or an HTTP request.
type Caller struct {
	Name string
	Role Role
	// ID names the caller's credentials in the roster.
	ID string
	// Expires is zero for credentials that never do.
	Expires time.Time
	// ByLink says that the caller holds a dashboard link which those credentials have made.
	ByLink bool
}

// May returns a PERMISSION_DENIED error unless the caller's role includes one of the roles.
// The error says that the action needs the first of them.
func (c Caller) May(action string, roles ...Role) error {
	if slices.ContainsFunc(roles, c.Role.Includes) {
		return nil
	}
	need := "is open to no role"
	if len(roles) > 0 {
		need = fmt.Sprintf("needs the role %s", roles[0])
	}
	who := c.Name
	if c.ByLink {
		who = "this link"
	}
	return status.Errorf(codes.PermissionDenied, "%s %s, and %s has the role %s", action, need, who, c.Role)
}

// Reason returns what a refusal says, without its gRPC code.
func Reason(refusal error) string { return status.Convert(refusal).Message() }

type callerKey struct{}

// WithCaller returns a context that [CallerOf] finds the caller in.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns the caller that a handler's context belongs to. If there is none, the result may do nothing.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
