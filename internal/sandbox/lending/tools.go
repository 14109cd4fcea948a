//go:build linux

package lending

import (
	"os"
	"slices"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/lent"
	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/sandbox"
	"github.com/ferry/ferry/internal/sandbox/sys"
)

// ToolBinds is the lending for a container, which borrows only the folders of --tool. It returns
// their binds, followed by those that cover the secrets in them. stateDir is ferry's state folder.
func ToolBinds(config sandbox.Config, stateDir string) ([]sandbox.Bind, Secrets, error) {
	var tools []sandbox.Bind
	var folders []lent.Folder
	for _, folder := range config.Tools.Folders {
		homes := sandbox.CurrentAccount().Homes
		folder = sys.ExpandHome(folder, os.Getenv("HOME"))
		source, ok := sys.Resolve(folder)
		isPrivate := sys.HoldsAny(source, homes) || paths.Holds(source, stateDir) || paths.Holds(stateDir, source)
		if !ok || isPrivate || sys.WithinAny(folder, reservedFolders) {
			return nil, nil, fault.New(fault.Uncontained, "--tool %s cannot be lent to a container", folder).
				WithHint("name a folder of the node's that holds neither a home nor ferry's state")
		}
		tools = append(tools, sandbox.Bind{Source: source, Target: folder})
		folders = append(folders, outsideCheckout(source, lent.Own, config.Tools, homes))
	}
	secrets, err := search(config, folders)
	if err != nil {
		return nil, nil, err
	}
	covers, err := coverTools(tools, secrets, config.Scratch)
	return slices.Concat(tools, covers), secrets, err
}
