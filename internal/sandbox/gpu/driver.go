//go:build linux

package gpu

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

var (
	// libraryDirs are where systems keep the driver if the loader's cache does not say.
	libraryDirs = []string{"/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/nvidia/lib64", "/run/opengl-driver/lib"}
	// libraryNames are the driver's libraries for computing and video.
	libraryNames = []string{"libcuda.so*", "libcudadebugger.so*", "libnvidia-*.so*", "libnvcuvid.so*", "libnvoptix.so*", "libdxcore.so"}
	programDirs  = []string{"/usr/bin", "/usr/local/bin", "/usr/local/nvidia/bin", "/run/current-system/sw/bin", wslDir + "/lib"}
)

// cachedLibraryDirs returns the folders in which the loader finds CUDA, in its order. A later one may have only a stub.
func (m *machine) cachedLibraryDirs() (dirs []string) {
	const magic, headerSize, entrySize, pathOffset = "glibc-ld.so.cache1.1", 48, 24, 8
	cache, _ := os.ReadFile(m.path("/etc/ld.so.cache")) // not every system has one
	// The same list may come first in an older format.
	cache = cache[max(bytes.Index(cache, []byte(magic)), 0):]
	if len(cache) < headerSize {
		return nil
	}
	number := func(at int) int { return int(binary.NativeEndian.Uint32(cache[at:])) }
	for i := range min(number(len(magic)), (len(cache)-headerSize)/entrySize) {
		start := min(number(headerSize+i*entrySize+pathOffset), len(cache))
		file, _, _ := bytes.Cut(cache[start:], []byte{0})
		if dir, ok := strings.CutSuffix(string(file), "/"+cuda); ok && filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// checkVersion fails if an update has replaced the libraries under a running kernel. The devices then open, but CUDA does not start.
// It goes by the library of nvidia-smi, since libcuda may be a newer one on purpose.
func (m *machine) checkVersion(driver []File) error {
	text, _ := os.ReadFile(m.path("/sys/module/nvidia/version")) // WSL has no such module
	loaded := strings.TrimSpace(string(text))
	for _, file := range driver {
		installed, ok := strings.CutPrefix(filepath.Base(file.Source), "libnvidia-ml.so.")
		if ok && loaded != "" && strings.Contains(installed, ".") && installed != loaded {
			return fmt.Errorf("the NVIDIA driver's libraries are of version %s, and the kernel has loaded %s", installed, loaded)
		}
	}
	return nil
}

// driver returns the libraries in dirs, and nvidia-smi.
func (m *machine) driver(dirs []string) (files []File) {
	for _, dir := range dirs {
		for _, pattern := range libraryNames {
			for _, file := range m.glob(path.Join(dir, pattern)) {
				// Files of an older version may be left, but the name that the loader asks for leads to the one in use.
				if name := loaderName(file); name == filepath.Base(file) {
					files = addLibrary(files, file, name)
				}
			}
		}
	}
	for _, dir := range programDirs {
		files = addFile(files, m.path(dir+"/nvidia-smi"), ProgramDir+"/nvidia-smi")
	}
	return files
}

func hasCUDA(driver []File) bool {
	return slices.ContainsFunc(driver, func(f File) bool { return path.Base(f.Target) == cuda })
}

// loaderName returns the name by which programs ask for a library. It is "" if the file is no library for this processor.
func loaderName(file string) string {
	library, err := elf.Open(file)
	if err != nil {
		return ""
	}
	defer func() { _ = library.Close() }()
	own := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[runtime.GOARCH]
	if library.Machine != own || !strings.Contains(filepath.Base(file), ".so") {
		return ""
	}
	names, _ := library.DynString(elf.DT_SONAME) // without one, a library goes by its file's name
	return filepath.Base(append(names, file)[0])
}

func addLibrary(files []File, file, name string) []File {
	files = addFile(files, file, path.Join(LibraryDir, name))
	// Many programs open a library by its name without a version, and compilers link to that. Triton needs CUDA's.
	stem, _, _ := strings.Cut(name, ".so")
	plain := stem + ".so"
	if _, err := os.Stat(filepath.Join(filepath.Dir(file), plain)); err == nil || name == cuda {
		files = addFile(files, file, path.Join(LibraryDir, plain))
	}
	return files
}

// addFile adds the file that source leads to, unless there is none, or the target is taken.
func addFile(files []File, source, target string) []File {
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil || slices.ContainsFunc(files, func(f File) bool { return f.Target == target }) {
		return files
	}
	return append(files, File{resolved, target})
}
