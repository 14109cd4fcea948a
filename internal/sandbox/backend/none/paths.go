//go:build linux

package none

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
	"github.com/ferry/ferry/internal/sandbox"
)

// realPaths maps the usual path of a folder in a sandbox to where that folder really is.
type realPaths map[string]string

// find returns the real path of something in one of the folders, and any other path as it is.
func (p realPaths) find(path string) string {
	for usual, real := range p {
		if paths.Holds(usual, path) {
			return real + path[len(usual):]
		}
	}
	return path
}

// rewriteCommand gives cmd real paths for its folder, its program, and variables whose value is a usual path.
func (p realPaths) rewriteCommand(cmd sandbox.Command) sandbox.Command {
	cmd.Dir = p.find(cmp.Or(cmd.Dir, protocol.WorkspaceDir))
	cmd.Args = slices.Clone(cmd.Args)
	cmd.Args[0] = p.find(cmd.Args[0])
	cmd.Env = slices.Clone(cmd.Env)
	for i, variable := range cmd.Env {
		if name, value, _ := strings.Cut(variable, "="); name != "HOME" && name != "PATH" {
			cmd.Env[i] = name + "=" + p.find(value)
		}
	}
	return cmd
}

// rewriteGit rewrites git's config and alternates, where ferry has written a
// usual path at the start of a line or in quotes.
func (p realPaths) rewriteGit(gitDirs []string) error {
	var files []string
	for _, dir := range gitDirs {
		files = append(files, filepath.Join(dir, "config"), filepath.Join(dir, "objects/info/alternates"))
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	var pairs []string
	for _, real := range p {
		// A real path is left as it is, even if it lies under a usual path. That makes a second rewrite harmless.
		pairs = append(pairs, "\n"+real, "\n"+real, `"`+escape(real), `"`+escape(real), "'"+escape(real), "'"+escape(real))
	}
	pairs = append(pairs, `"`+protocol.Program+" ", `"'`+escape(p.find(protocol.Program))+"' ")
	for usual, real := range p {
		pairs = append(pairs, "\n"+usual+"/", "\n"+real+"/", `"`+usual+"/", `"`+escape(real)+"/", "'"+usual+"/", "'"+escape(real)+"/")
	}
	for _, path := range files {
		before, err := os.ReadFile(path)
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		if after := strings.NewReplacer(pairs...).Replace("\n" + string(before))[1:]; err == nil && after != string(before) {
			err = os.WriteFile(path, []byte(after), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
