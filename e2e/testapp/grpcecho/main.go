// Command grpcecho is a gRPC server. Any method echoes each message as it comes, and
// ends with the count in a trailer and the status ABORTED. The messages are the
// health service's, so that no code need be generated.
package main

import (
	"log"
	"net"
	"os"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

func main() {
	l, err := net.Listen("tcp", net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(grpc.NewServer(grpc.UnknownServiceHandler(echo)).Serve(l))
}

func echo(_ any, stream grpc.ServerStream) error {
	count := 0
	for message := new(health.HealthCheckRequest); stream.RecvMsg(message) == nil; count++ {
		if err := stream.SendMsg(message); err != nil {
			return err
		}
	}
	stream.SetTrailer(metadata.Pairs("count", strconv.Itoa(count)))
	return status.Error(codes.Aborted, "that is all")
}
