package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirpb "github.com/weirstream/weir/api/proto"
	"github.com/weirstream/weir/checkpoint/storage"
	"github.com/weirstream/weir/snapshot"
)

// EditState applies an edit to a job exactly once, at one checkpoint. A running job stops for that, and then goes
// on. The patience is that of [SavepointOptions].
func (c *Client) EditState(ctx context.Context, name string, edit *snapshot.Edit, patience time.Duration) (*weirpb.EditStateResponse, error) {
	transfer, err := c.openTransfer(ctx)
	if err != nil {
		return nil, err
	}
	defer c.closeTransfer(ctx, transfer)
	request := &weirpb.EditStateRequest{Id: rand.Text(), Name: name, Transfer: transfer, Erases: edit.Erases(), Patience: durationpb.New(patience)}
	err = c.withStorage(ctx, func(s storage.Storage) (err error) {
		request.Edit, err = edit.Store(ctx, storage.Sub(s, transfer))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("upload the edit: %w", err)
	}
	return call(ctx, c, func(l *leader) (*weirpb.EditStateResponse, error) { return l.EditState(ctx, request) })
}
