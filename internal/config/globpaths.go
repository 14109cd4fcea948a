package config

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/fault"
	"github.com/ferry/ferry/internal/ignore"
	"github.com/ferry/ferry/internal/settings"
)

// A Folder is where in a checkout globs were written. Its methods rewrite those
// that are spelt as paths so that they count from the checkout's root.
type Folder struct {
	// Root is the checkout's, with no symlink in it, or "" if there is no checkout.
	Root string
	// Subfolder is "", or a path from Root that ends in a slash.
	Subfolder string
}

// Withhold returns the values of --withhold in gitignore syntax. A path that
// leads out of the checkout starts with "../", which Reroot understands.
func (f Folder) Withhold(typed []string) ([]string, error) {
	return f.readFlag("--withhold", typed, withholding)
}

// LetThrough returns the values of flag, which is --allow or --include, in gitignore
// syntax. A path in the checkout starts with "./", and holds for no other tree.
func (f Folder) LetThrough(flag string, typed []string) ([]string, error) {
	return f.readFlag(flag, typed, lettingThrough)
}

func (f Folder) readFlag(flag string, typed []string, list purpose) (all []string, err error) {
	for _, text := range typed {
		globs, err := readGlob(text, list)
		if err != nil {
			return nil, within(flag, err)
		}
		for _, glob := range globs {
			placed, err := f.place(glob, list)
			if err == nil && len(placed) == 0 {
				err = fault.New(fault.Usage, "lies outside the checkout").
					WithHint("for a source or a synced folder, write the path from its own top")
			}
			if err != nil {
				return nil, within(flag, badGlob(text, err))
			}
			all = append(all, placed...)
		}
	}
	return all, nil
}

// placeAll is for the globs of a config or a variable. Those hold for every
// checkout, so one that lets a file of another through is passed over.
func (f Folder) placeAll(key string, globs []string, list purpose) (all []string, err error) {
	for _, glob := range globs {
		placed, err := f.place(glob, list)
		if err != nil {
			return nil, within(key, badGlob(glob, err))
		}
		all = append(all, placed...)
	}
	return all, nil
}

// place rewrites one result of readGlob. It returns nothing for a glob that lets
// through what lies outside the checkout.
func (f Folder) place(glob string, list purpose) (placed []string, err error) {
	body, negated := strings.CutPrefix(glob, "!")
	body = slashes().ReplaceAllString(body, "/")
	body, folderOnly := strings.CutSuffix(body, "/")
	switch {
	case f.Root == "" && settings.StartsAtHome(glob):
		full, err := f.asPath(body)
		return []string{full}, err
	case f.Root == "" || !strings.Contains(body, "/") && !slices.Contains([]string{".", "..", "~"}, body):
		return []string{glob}, nil
	case list.of(glob) == withholding:
		placed, err = f.everyMeaning(body)
	default:
		placed, err = f.onlyMeaning(body)
	}
	for i := range placed {
		if folderOnly && placed[i] != everything {
			placed[i] += "/"
		}
		if negated {
			placed[i] = "!" + placed[i]
		}
	}
	return placed, err
}

// everything matches each file of a tree.
const everything = "*"

// asPath returns the full path that a glob names if a shell would take it for
// one beyond doubt: it starts with "./", "../" or "~/", or leads up with "..".
func (f Folder) asPath(glob string) (full string, err error) {
	names := strings.Split(glob, "/")
	switch {
	case names[0] == "~":
		home, err := settings.ExpandHome("~")
		return path.Join(ignore.Literal(home[1:]), glob[1:]), err
	case names[0] == "." || names[0] != "" && slices.Contains(names, ".."):
		return path.Join(f.top(), f.here(), glob), nil
	}
	return "", nil
}

// top and here are Root and Subfolder as globs.
func (f Folder) top() string  { return ignore.Literal(f.Root[1:]) }
func (f Folder) here() string { return ignore.Literal(f.Subfolder) }

// everyMeaning returns a glob for each thing that a path could name.
func (f Folder) everyMeaning(glob string) (meanings []string, err error) {
	full, err := f.asPath(glob)
	if err != nil {
		return nil, err
	}
	var paths []string
	if full != "" {
		paths = append(paths, full)
	} else {
		glob = path.Clean(glob)
		meanings = append(meanings, glob)
		if f.mayBeFullPath(glob) {
			paths = append(paths, glob)
		} else if f.Subfolder != "" && glob[0] != '/' && !strings.HasPrefix(glob, "**/") {
			paths = append(paths, path.Join(f.top(), f.here(), glob))
		}
		// A file that is named through a symlink travels under its real path.
		if real := resolve(path.Join(f.top(), glob)); real != path.Join(f.top(), glob) {
			paths = append(paths, real)
		}
	}
	for _, full := range paths {
		for _, each := range distinct([]string{full, resolve(full)}) {
			meanings = append(meanings, f.fromRoot(each)...)
		}
	}
	return distinct(meanings), nil
}

// mayBeFullPath tells a full path from a glob that starts at the root, such as
// "/tmp/*", which must not withhold all of a checkout that lies in /tmp.
func (f Folder) mayBeFullPath(glob string) bool {
	if glob[0] != '/' {
		return false
	}
	if _, inside := f.cutRoot(glob); inside {
		return true
	}
	fixed, wild := cutFixed(glob)
	if names := strings.Split(fixed, "/"); len(names) > 2 {
		return exists(strings.Join(names[:3], "/"))
	}
	return fixed != "" && !strings.HasPrefix(wild, "/**") && strings.Count(glob, "/") > strings.Count(f.Root, "/") && exists(fixed)
}

// fromRoot turns a full path into globs for the checkout, and for the trees beside it.
func (f Folder) fromRoot(full string) []string {
	if rest, inside := f.cutRoot(full); inside && rest == "" {
		return []string{everything}
	} else if inside {
		return []string{rest}
	}
	outside, _ := filepath.Rel(f.top(), full) // both are full paths
	return append(Reroot([]string{outside}, f.Root, f.Root), outside)
}

// onlyMeaning returns the one thing that a path names, or refuses to guess.
func (f Folder) onlyMeaning(glob string) ([]string, error) {
	full, err := f.asPath(glob)
	if err != nil {
		return nil, err
	}
	if full != "" {
		return f.inCheckout(full)
	}
	glob = path.Clean(glob)
	other := glob
	if glob[0] != '/' {
		other = path.Join(f.top(), f.here(), glob)
	}
	_, inside := f.cutRoot(other)
	atRoot := path.Join(f.top(), glob)
	switch {
	case !inside || other == atRoot || strings.HasPrefix(glob, "**/"):
		return []string{f.exactly(glob)}, nil
	case matchesSomething(atRoot) && matchesSomething(other):
		return nil, fault.New(fault.Usage, "names one path from the checkout's root, and another as a shell reads it").
			WithHint("start it with ./ to count from this folder, or write the full path")
	case matchesSomething(atRoot) || glob[0] != '/' && !matchesSomething(other):
		return []string{f.exactly(glob)}, nil
	}
	return f.inCheckout(other)
}

func (f Folder) inCheckout(full string) ([]string, error) {
	rest, inside := f.cutRoot(full)
	if !inside {
		return nil, nil
	}
	if rest == "" {
		return nil, fault.New(fault.Usage, "names the whole checkout").WithHint("name the files, or write * for every one")
	}
	return []string{"." + f.exactly(rest)}, nil
}

// exactly escapes the brackets of a glob that is the path of a file, such as "app/[id]/.env".
func (f Folder) exactly(glob string) string {
	if strings.Contains(glob, "[") && !strings.Contains(glob, `\`) && exists(filepath.Join(f.Root, glob)) {
		return strings.ReplaceAll(glob, "[", `\[`)
	}
	return glob
}

// cutRoot returns what follows the checkout's root in a full path: "", or a glob that
// starts with a slash. The path may reach the root by a symlink, or in another letter case.
func (f Folder) cutRoot(full string) (rest string, inside bool) {
	for _, top := range []string{f.top(), f.Root} {
		if full == top || strings.HasPrefix(full, top+"/") {
			return full[len(top):], true
		}
	}
	root, err := os.Stat(f.Root)
	if err != nil {
		return "", false
	}
	for end := 1; end <= len(full); end++ {
		if end < len(full) && full[end] != '/' {
			continue
		}
		info, err := os.Stat(plainPath(full[:end]))
		if err != nil {
			break
		}
		if os.SameFile(info, root) {
			return full[end:], true
		}
	}
	return "", false
}

// cutFixed splits a full glob into the path that its first names spell out, and the rest.
func cutFixed(full string) (fixed, wild string) {
	end := 0
	for name := range strings.SplitSeq(full[1:], "/") {
		if ignore.Literal(plainPath(name))[1:] != name && strings.ContainsAny(name, "*?[") {
			break
		}
		end += 1 + len(name)
	}
	return plainPath(full[:end]), full[end:]
}

// plainPath removes a glob's escapes.
func plainPath(glob string) string {
	var plain strings.Builder
	for i := 0; i < len(glob); i++ {
		if glob[i] == '\\' && i+1 < len(glob) {
			i++
		}
		plain.WriteByte(glob[i])
	}
	return plain.String()
}

// resolve follows the symlinks in the first names of a full glob, as far as those exist.
func resolve(full string) string {
	fixed, wild := cutFixed(full)
	for ; len(fixed) > 1; fixed = path.Dir(fixed) {
		real, err := filepath.EvalSymlinks(fixed)
		if err == nil && real != fixed {
			return path.Join(ignore.Literal(real[1:]), wild)
		} else if err == nil {
			break
		}
		wild = ignore.Literal(path.Base(fixed)) + wild
	}
	return full
}

// matchesSomething looks no deeper than a "**".
func matchesSomething(full string) bool {
	shallow, _, _ := strings.Cut(full, "/**")
	found, _ := filepath.Glob(shallow) // a form that it cannot read finds nothing
	return len(found) > 0 || exists(full)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
