package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// tokenPatience is how long calls may fail, for any reason, before their token is
// replaced. An etcd that was restored from a backup lets calls with an older token hang.
const tokenPatience = 5 * time.Second

// etcdLogin adds a user's token to each call, and logs in again when etcd has forgotten it.
//
// etcd's own client would do this, but it sends the forgotten token along with
// the password. etcd 3.4 refuses such a login, so it would never recover from a restart.
type etcdLogin struct {
	user, password string
	session        atomic.Pointer[etcdSession]
}

type etcdSession struct {
	// token is empty if etcd asks for none.
	token  string
	worked time.Time
}

func (l *etcdLogin) logIn(ctx context.Context, conn *grpc.ClientConn) (*etcdSession, error) {
	request := &etcdserverpb.AuthenticateRequest{Name: l.user, Password: l.password}
	response, err := etcdserverpb.NewAuthClient(conn).Authenticate(ctx, request, grpc.WaitForReady(true))
	if err != nil && !errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled) {
		return nil, err
	}
	session := &etcdSession{response.GetToken(), time.Now()}
	l.session.Store(session)
	return session, nil
}

// intercept is a [grpc.UnaryClientInterceptor]. Weir opens no streams to etcd.
func (l *etcdLogin) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if method == etcdserverpb.Auth_Authenticate_FullMethodName {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	call := func(session *etcdSession) error {
		ctx := ctx
		if session.token != "" {
			ctx = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, session.token)
		}
		err := invoke(ctx, method, request, reply, conn, options...)
		if err == nil {
			l.session.CompareAndSwap(session, &etcdSession{session.token, time.Now()})
		} else if tokenRefused(err) || time.Since(session.worked) >= tokenPatience {
			l.session.CompareAndSwap(session, nil)
		}
		return err
	}
	if session := l.session.Load(); session != nil {
		if err := call(session); !tokenRefused(err) {
			return err
		}
	}
	session, err := l.logIn(ctx, conn)
	if err != nil {
		return err
	}
	return call(session)
}

// tokenRefused reports whether a call had no effect, because it needs a new token.
func tokenRefused(err error) bool {
	err = rpctypes.Error(err)
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision) || errors.Is(err, rpctypes.ErrUserEmpty)
}
