package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/url"

	"github.com/moby/moby/client"
)

// reap stands in for Ryuk, in a container that has the engine's socket. A client sends it labels, and when that client
// has gone, it removes the containers that have them.
func reap() {
	ctx := context.Background()
	engine, err := client.New()
	check(err)
	listener, err := net.Listen("tcp", ":8080")
	check(err)
	fmt.Println("Started")
	filters := client.Filters{}
	// The library first calls only to see that the port is open.
	for len(filters) == 0 {
		conn, err := listener.Accept()
		check(err)
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			query, err := url.ParseQuery(lines.Text())
			check(err)
			filters.Add("label", query["label"]...)
			fmt.Fprintln(conn, "ACK")
		}
	}
	found, err := engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	check(err)
	for _, container := range found.Items {
		_, err := engine.ContainerRemove(ctx, container.ID, client.ContainerRemoveOptions{Force: true})
		check(err)
	}
}
