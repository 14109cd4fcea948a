package result

import (
	"cmp"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/ferry/ferry/internal/disk"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/wire"
)

// receiveAttachments stores the files that follow the trees.
func (r *Result) receiveAttachments(bulk *wire.Channel, names []string) error {
	if len(names) > protocol.MaxAttachments || slices.ContainsFunc(names, func(name string) bool { return !protocol.IsAttachment(name) }) {
		return refuse(errors.New("it has attachments that no run has"))
	}
	for _, name := range names {
		file, err := os.OpenFile(r.run.AttachmentPath(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		size, err := io.Copy(file, io.LimitReader(bulk.ReceiveStream(), protocol.MaxAttachmentSize+1))
		if size > protocol.MaxAttachmentSize {
			err = refuse(errors.New("an attachment is over the limit"))
		}
		syncErr := disk.Sync(disk.Sent, file) // the record's save covers it
		closeErr := file.Close()
		if err := cmp.Or(err, syncErr, closeErr); err != nil {
			return refuseMalformed(err)
		}
	}
	return nil
}
