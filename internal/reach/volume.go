package reach

import (
	"context"
	"errors"

	"github.com/ferry/ferry/internal/config"
	"github.com/ferry/ferry/internal/protocol"
)

func (d *Dialer) dialVolume(context.Context, config.Node, protocol.Request, func()) (*Conn, protocol.Reply, error) {
	return nil, protocol.Reply{}, errors.ErrUnsupported
}

func (d *Dialer) releaseVolume(context.Context, config.Node, string) error { return nil }
