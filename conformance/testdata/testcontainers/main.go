// This program uses testcontainers-go as a project's tests would. It serves a file from the image that its argument names,
// and prints that file as it arrives on the mapped port. It is a module of its own, so that ferry does not depend on the library.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
)

func main() {
	switch os.Args[1] {
	case "name-reaper":
		fmt.Println(testcontainers.ReaperDefaultImage)
	case "reap":
		reap()
	default:
		serve()
	}
}

// serve leaves its container to the reaper.
func serve() {
	ctx := context.Background()
	page := testcontainers.ContainerFile{
		Reader: strings.NewReader("hello from testcontainers\n"), ContainerFilePath: "/index.html", FileMode: 0o644,
	}
	server, err := testcontainers.Run(ctx, os.Args[1],
		testcontainers.WithCmd("httpd", "-f", "-p", "8080", "-h", "/"),
		testcontainers.WithFiles(page),
		testcontainers.WithExposedPorts("8080/tcp"),
		testcontainers.WithWaitStrategy(wait.ForListeningPort("8080/tcp"), wait.ForHTTP("/").WithPort("8080/tcp")),
	)
	check(err)
	address, err := server.PortEndpoint(ctx, "8080/tcp", "http")
	check(err)
	answer, err := http.Get(address)
	check(err)
	_, err = io.Copy(os.Stdout, answer.Body)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
