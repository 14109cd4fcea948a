package registries

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/protocol"
)

// cargoConfig is the part of cargo's config that says where crates come from. It has no field for tokens, on
// purpose.
type cargoConfig struct {
	Source map[string]struct {
		ReplaceWith string `json:"replace-with"`
		Registry    string
	}
	Registries map[string]struct{ Index string }
	HTTP       struct{ CAInfo string }
}

const cratesIO = "crates-io"

func askCargo(a asker) (s Settings, files []string, err error) {
	// `cargo config` is unstable, and this variable lets a stable cargo run it.
	out, err := a.run([]string{"RUSTC_BOOTSTRAP=1", "RUSTUP_AUTO_INSTALL=0"}, "-Zunstable-options", "config", "get", "--format", "json")
	var config cargoConfig
	if err == nil {
		err = json.Unmarshal(out, &config)
	}
	if err != nil {
		return s, nil, err
	}
	indexes := map[string]string{}
	for name, registry := range config.Registries {
		indexes[name] = registry.Index
	}
	for _, variable := range os.Environ() {
		name, index, _ := strings.Cut(variable, "=")
		if name, ok := strings.CutPrefix(name, "CARGO_REGISTRIES_"); ok && strings.HasSuffix(name, "_INDEX") {
			name = strings.TrimSuffix(name, "_INDEX")
			s.set("CARGO_REGISTRIES_"+name+"_INDEX", s.cargoIndex(index))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(indexes)) {
		if index := s.cargoIndex(indexes[name]); index != "" {
			s.Cargo += fmt.Sprintf("[registries.%q]\nindex = %q\n", name, index)
		}
	}
	// Follow the chain of source replacements. One that ends in a local folder is ignored, since the sandbox has
	// no such folder.
	name := cratesIO
	for range len(config.Source) {
		name = cmp.Or(config.Source[name].ReplaceWith, name)
	}
	if index := s.cargoIndex(cmp.Or(config.Source[name].Registry, indexes[name])); index != "" && name != cratesIO {
		s.Cargo += fmt.Sprintf("[source.%s]\nreplace-with = %q\n", cratesIO, name)
		if config.Source[name].Registry != "" {
			s.Cargo += fmt.Sprintf("[source.%q]\nregistry = %q\n", name, index)
		}
	} else {
		host, err := builtInIndex(a)
		if err != nil {
			return s, nil, err
		}
		s.add("https://"+strings.TrimSuffix(host, ":443"), protocol.CargoIndex)
	}
	s.trust(cmp.Or(os.Getenv("CARGO_HTTP_CAINFO"), config.HTTP.CAInfo))
	home := cmp.Or(os.Getenv("CARGO_HOME"), inHome(".cargo"))
	return s, []string{filepath.Join(home, "config.toml"), filepath.Join(home, "config")}, nil
}

// cargoIndex adds a sparse index or a git index, and returns its address without credentials.
func (s *Settings) cargoIndex(index string) string {
	if address, sparse := strings.CutPrefix(index, "sparse+"); !sparse {
		return s.add(index, protocol.PlainRegistry)
	} else if address = s.add(address, protocol.CargoIndex); address != "" {
		return "sparse+" + address
	}
	return ""
}

// builtInIndex returns the HOST:PORT that cargo turns to by default. No command
// prints it, so cargo is sent to a proxy on loopback that only notes what it is asked for.
func builtInIndex(a asker) (string, error) {
	home, err := os.MkdirTemp("", "ferry-cargo-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(home)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	asked := make(chan string, 1)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case asked <- r.Host:
		default:
		}
		w.WriteHeader(http.StatusForbidden)
	})}
	defer func() { _ = server.Close() }()
	go func() { _ = server.Serve(listener) }()
	_, err = a.run([]string{
		"CARGO_HOME=" + home, "CARGO_HTTP_PROXY=http://" + listener.Addr().String(), "no_proxy=", "NO_PROXY=",
		"CARGO_NET_RETRY=0", "CARGO_NET_OFFLINE=false", "RUSTUP_AUTO_INSTALL=0",
	}, "search", "--registry", cratesIO, "ferry")
	select {
	case host := <-asked:
		return host, nil
	default:
		if err != nil {
			return "", err
		}
		return "", errors.New("it asked for no index")
	}
}
