//go:build e2e

package e2e

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	dra "k8s.io/kubelet/pkg/apis/dra/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

func serveGRPC(t testing.TB, socket string, register func(*grpc.Server)) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(socket), 0o700))
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
}

func dialGRPC(t testing.TB, socket string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	return conn
}

// podsAtKubelet counts the pods that the pod-resources API lists. It is -1 if there is no answer.
func podsAtKubelet(t testing.TB) int {
	t.Helper()
	conn := dialGRPC(t, "/var/lib/kubelet/pod-resources/kubelet.sock")
	defer conn.Close()
	response, err := podresources.NewPodResourcesListerClient(conn).List(t.Context(), &podresources.ListPodResourcesRequest{})
	if err != nil {
		return -1
	}
	return len(response.GetPodResources())
}

// devicePlugin offers ids in the forms of NVIDIA's.
type devicePlugin struct {
	deviceplugin.UnimplementedDevicePluginServer
	ids []string
}

// startDevicePlugin has to be called again after the kubelet restarts, as it removes every plugin's socket.
func startDevicePlugin(t testing.TB, resource string, ids ...string) {
	t.Helper()
	await(t, "the kubelet", func() bool {
		conn, err := net.Dial("unix", deviceplugin.KubeletSocket)
		return err == nil && conn.Close() == nil
	})
	endpoint := filepath.Base(resource) + ".sock"
	serveGRPC(t, deviceplugin.DevicePluginPath+endpoint, func(s *grpc.Server) { deviceplugin.RegisterDevicePluginServer(s, devicePlugin{ids: ids}) })

	conn := dialGRPC(t, deviceplugin.KubeletSocket)
	defer conn.Close()
	_, err := deviceplugin.NewRegistrationClient(conn).Register(t.Context(),
		&deviceplugin.RegisterRequest{Version: deviceplugin.Version, Endpoint: endpoint, ResourceName: resource})
	require.NoError(t, err)
}

func (devicePlugin) GetDevicePluginOptions(context.Context, *deviceplugin.Empty) (*deviceplugin.DevicePluginOptions, error) {
	return &deviceplugin.DevicePluginOptions{}, nil
}

func (p devicePlugin) ListAndWatch(_ *deviceplugin.Empty, stream deviceplugin.DevicePlugin_ListAndWatchServer) error {
	var response deviceplugin.ListAndWatchResponse
	for _, id := range p.ids {
		response.Devices = append(response.Devices, &deviceplugin.Device{ID: id, Health: deviceplugin.Healthy})
	}
	err := stream.Send(&response)
	<-stream.Context().Done()
	return err
}

func (devicePlugin) Allocate(_ context.Context, request *deviceplugin.AllocateRequest) (*deviceplugin.AllocateResponse, error) {
	var response deviceplugin.AllocateResponse
	for _, c := range request.GetContainerRequests() {
		response.ContainerResponses = append(response.ContainerResponses, &deviceplugin.ContainerAllocateResponse{
			Envs: map[string]string{"NVIDIA_VISIBLE_DEVICES": strings.Join(c.GetDevicesIds(), ",")},
		})
	}
	return &response, nil
}

// draPlugin goes by the name of NVIDIA's DRA driver, and has one device.
type draPlugin struct {
	registration.UnimplementedRegistrationServer
	dra.UnimplementedDRAPluginServer
	device string
}

func startDRAPlugin(t testing.TB, device string) {
	t.Helper()
	serveGRPC(t, "/var/lib/kubelet/plugins_registry/gpu.sock", func(s *grpc.Server) {
		registration.RegisterRegistrationServer(s, draPlugin{})
		dra.RegisterDRAPluginServer(s, draPlugin{device: device})
	})
}

func (draPlugin) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.DRAPlugin, Name: "gpu.nvidia.com", SupportedVersions: []string{dra.DRAPluginService}}, nil
}

func (draPlugin) NotifyRegistrationStatus(context.Context, *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

func (p draPlugin) NodePrepareResources(_ context.Context, request *dra.NodePrepareResourcesRequest) (*dra.NodePrepareResourcesResponse, error) {
	response := dra.NodePrepareResourcesResponse{Claims: map[string]*dra.NodePrepareResourceResponse{}}
	for _, claim := range request.GetClaims() {
		response.Claims[claim.GetUid()] = &dra.NodePrepareResourceResponse{Devices: []*dra.Device{{PoolName: "node1", DeviceName: p.device}}}
	}
	return &response, nil
}
