//go:build release

package nodebin

import "embed"

// carried is what Pack has left.
//
//go:embed carried/amd64.zst carried/amd64.sum carried/arm64.zst carried/arm64.sum
var carried embed.FS
