package main

import (
	"context"
	"errors"
	"net/url"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// refuseLoginsWithAToken stands in for etcd 3.4, which checks the token even of a login.
func refuseLoginsWithAToken(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if info.FullMethod == etcdserverpb.Auth_Authenticate_FullMethodName && len(metadata.ValueFromIncomingContext(ctx, rpctypes.TokenFieldNameGRPC)) > 0 {
		return nil, rpctypes.ErrGRPCInvalidAuthToken
	}
	return handle(ctx, request)
}

func TestAForgottenTokenIsReplaced(t *testing.T) {
	done := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config := embed.NewConfig()
	config.Dir, config.TickMs, config.ElectionMs, config.BcryptCost, config.EnableGRPCGateway = t.TempDir(), 20, 100, 4, false
	config.ListenPeerUrls, config.ListenClientUrls = nil, []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(refuseLoginsWithAToken)}
	server, err := embed.StartEtcd(config)
	done(nil, err)
	defer server.Close()
	<-server.Server.ReadyNotify()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	urls := []string{"http://" + server.Clients[0].Addr().String()}

	// Both connect before etcd asks for passwords.
	root, closeRoot, err := (&etcdFlags{urls: urls, user: "root", password: "right"}).open(ctx, "", zap.NewNop())
	done(nil, err)
	defer closeRoot()
	c, closeUser, err := (&etcdFlags{urls: urls, user: "weir", password: "right"}).open(ctx, "", zap.NewNop())
	done(nil, err)
	defer closeUser()
	for _, user := range []string{"root", "weir"} {
		done(root.UserAdd(ctx, user, "right"))
		done(root.UserGrantRole(ctx, user, "root"))
	}
	done(root.AuthEnable(ctx))
	done(c.Put(ctx, "job", "1"))

	// A change of password makes etcd forget the user's tokens, as a restart does.
	done(root.UserChangePassword(ctx, "weir", "wrong"))
	if _, err := c.Put(ctx, "job", "2"); !errors.Is(err, rpctypes.ErrAuthFailed) {
		t.Errorf("a wrong password gave %v", err)
	}
	done(root.UserChangePassword(ctx, "weir", "right"))
	done(c.Put(ctx, "job", "3"))
}
