package agent

import (
	"cmp"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/paths"
	"github.com/ferry/ferry/internal/protocol"
)

// This file lists what ferry runs or obeys at home for an agent, so that no result changes it unasked. Each list has full paths,
// which need not exist, and in which "*" stands for any part of a name.

// settingsVariables has, by agent, the paths of further files. Each starts with a variable, and counts if that is set.
var settingsVariables = map[string][]string{
	"aider":    {"AIDER_ENV_FILE"},
	"gemini":   {"GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "GEMINI_CLI_SYSTEM_SETTINGS_PATH"},
	"opencode": {"OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR/opencode.json", "OPENCODE_CONFIG_DIR/opencode.jsonc"},
}

// keyCommandSettings has, by file, the settings that may hold a command which prints a key or signs in.
var keyCommandSettings = map[string][]string{
	claudeSettings:         {"apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"},
	codexConfig:            codexKeyCommands,
	".codex/*.config.toml": codexKeyCommands,
	piLogins:               {"*.key"},
	piModels:               {"providers.*.apiKey", "providers.*.headers.*"},
}

var codexKeyCommands = []string{"model_providers.*.auth", "model_providers.*.aws.credential_export", "model_providers.*.aws.auth_refresh"}

// ObeyedFiles lists the user's settings for an agent, and the files that the commands for its keys name.
func (h *Home) ObeyedFiles(p *Profile) (files []string) {
	for _, name := range p.settingsFiles() {
		// Another shell may lack the variable that has moved the file.
		moved, _ := h.locate(p, name)
		for _, full := range slices.Compact([]string{moved, filepath.Join(h.Dir, name)}) {
			files = append(files, full)
			files = append(files, h.namedInSettings(p, full, keyCommandSettings[name])...)
		}
	}
	for _, written := range settingsVariables[p.Name] {
		variable, name, _ := strings.Cut(written, "/")
		if value := h.Getenv(variable); value != "" {
			full, _ := filepath.Abs(filepath.Join(value, name))
			files = append(append(files, full), h.namedInSettings(p, full, nil)...)
		}
	}
	return files
}

// settingsFiles lists the globs of the files that choose an agent's provider, credentials, commands or servers.
func (p *Profile) settingsFiles() []string {
	names := slices.Concat(p.Settings, slices.Collect(maps.Keys(p.Keep)), slices.Collect(maps.Keys(p.MCP.Own)), sketches[p.Name].files)
	names = append(names, p.EnvFrom, p.Provider.File, p.Trusted.File, p.Imported.File, p.MCP.Logins.File)
	for _, c := range p.Credentials {
		names = append(names, c.File)
	}
	for _, plugin := range p.Plugins {
		for name := range p.MCP.Plugin {
			names = append(names, path.Join(plugin, name))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// namedInSettings lists the files that the commands in some settings name, and those from which opencode's take a value.
func (h *Home) namedInSettings(p *Profile, glob string, commands []string) (files []string) {
	if len(commands) == 0 && p.Name != "opencode" {
		return nil
	}
	for _, file := range paths.Matches(glob) {
		content, _ := readFile(file) // what cannot be read names nothing
		if p.Name == "opencode" {
			for _, reference := range opencodeFile().FindAllStringSubmatch(string(content), -1) {
				files = append(files, h.NamedFile(filepath.Dir(file), reference[1]))
			}
			continue
		}
		values, _ := decode(file, content)
		for _, written := range valuesAt(values, commands...) {
			if p.Name == "pi" && !strings.HasPrefix(asText(written), "!") {
				continue
			}
			found := commandIn(table{"": written}, []string{""})
			dir := h.commandDir()
			if found.dir != "" {
				dir = h.NamedFile(filepath.Dir(file), found.dir)
			}
			files = append(files, h.namedInWords(dir, found.args)...)
		}
	}
	return files
}

// ObeyedCloudFiles lists the clouds' files that can name a command, and the files that those commands name.
func (h *Home) ObeyedCloudFiles() (files []string) {
	own, _ := h.locate(Sketch("claude"), claudeSettings)
	content, _ := readFile(own) // claude's settings may set the variables too
	settings, _ := decode(own, content)
	usuals := map[string]string{awsConfigFile: usualAWSConfig, awsCredentialsFile: usualAWSKeys, googleFile: usualGoogleFile}
	for variable, usual := range usuals {
		for _, file := range []string{filepath.Join(h.Dir, usual), h.Getenv(variable), asText(at(settings, "env", variable))} {
			if !filepath.IsAbs(file) {
				continue // a run refuses one that it finds from the checkout
			}
			files = append(files, file)
			content, _ := readFile(file)
			lines := Values(string(content), "credential_process")
			if variable == googleFile {
				values, _ := decode(".json", content)
				lines = asTexts(lookUp(values, "credential_source.executable.command"))
			}
			for _, line := range lines {
				files = append(files, h.NamedInCommand(line)...)
			}
		}
	}
	return files
}

// Values returns the values of a key in the text of a config whose lines are "KEY = VALUE" or "KEY VALUE".
func Values(text, key string) (values []string) {
	for line := range strings.Lines(string(withoutBOM([]byte(text)))) {
		line = strings.TrimSpace(line)
		if end := strings.IndexAny(line, " \t="); end > 0 && strings.EqualFold(line[:end], key) {
			values = append(values, strings.TrimLeft(line[end:], " \t="))
		}
	}
	return values
}

// ObeyedServerFiles lists the file that describes a relayed server, and the files that its command names.
func (h *Home) ObeyedServerFiles(p *Profile, relay protocol.Relay) []string {
	cmd, describedIn, err := h.serverCommand(p, relay)
	if err != nil {
		return nil
	}
	return append(h.namedInWords(cmd.Dir, cmd.Args), describedIn)
}

// NamedInCommand lists the files that a line for the shell may name, if it starts in the home folder.
func (h *Home) NamedInCommand(line string) []string {
	return h.namedInWords(h.commandDir(), ShellWords(line))
}

// ShellWords divides a line about as a shell does. An operator is a word too.
func ShellWords(line string) []string {
	words := shellWord().FindAllString(line, -1)
	for i, word := range words {
		words[i] = unquote(word)
	}
	return words
}

// namedInWords takes each word of a command for a path. It may count from dir, or from a folder that an earlier word names,
// as after cd. The name of a program counts in each folder of the PATH.
func (h *Home) namedInWords(dir string, words []string) (files []string) {
	dirs := []string{dir}
	isProgram := true
	for i, word := range words {
		if i > 1 && (words[i-1] == "-c" || words[i-1] == "-lc") && strings.HasSuffix(words[i-2], "sh") {
			files = append(files, h.namedInWords(dirs[len(dirs)-1], ShellWords(word))...)
			continue
		}
		_, value, isJoined := strings.Cut(word, "=")
		if isProgram && !isJoined && !strings.Contains(word, "/") {
			files = append(files, h.OnPath(word)...)
		}
		isProgram = len(word) == 1 && strings.Contains(";|&(\n`", word) || isProgram && (isJoined || slices.Contains(shellPrefixes, word))
		for _, from := range dirs {
			full := h.NamedFile(from, cmp.Or(value, word))
			files = append(files, full)
			if paths.IsFolder(full) && !slices.Contains(dirs, full) && len(dirs) < mostCommandDirs {
				dirs = append(dirs, full)
			}
		}
	}
	return files
}

// mostCommandDirs bounds the folders from which one command's words are taken to count.
const mostCommandDirs = 8

// OnPath lists the places where a program of that name would be found.
func (h *Home) OnPath(program string) (files []string) {
	for _, dir := range filepath.SplitList(h.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			files = append(files, filepath.Join(dir, program))
		}
	}
	return files
}

// NamedFile returns the path that a word stands for in dir, with "~" and variables filled in.
func (h *Home) NamedFile(dir, word string) string {
	word = os.Expand(word, h.Getenv)
	if word == "~" || strings.HasPrefix(word, "~/") {
		return h.Dir + word[1:]
	} else if filepath.IsAbs(word) {
		return word
	}
	return dir + "/" + word // ".." counts from where a symlink leads, so the path is not cleaned
}
