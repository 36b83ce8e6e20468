package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	clientset "k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	fakecoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1/fake"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	fakecorev1 "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	resourcev1 "k8s.io/client-go/kubernetes/typed/resource/v1"
	fakeresourcev1 "k8s.io/client-go/kubernetes/typed/resource/v1/fake"
	clienttesting "k8s.io/client-go/testing"
)

// fakeAPI has only the groups that are used. client-go's fake clientset would have the fakes of all of them compiled.
type fakeAPI struct {
	clientset.Interface
	*clienttesting.Fake
	tracker clienttesting.ObjectTracker
}

func newFakeAPI(t *testing.T, objects ...runtime.Object) fakeAPI {
	api := fakeAPI{Fake: &clienttesting.Fake{}, tracker: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())}
	for _, object := range objects {
		require.NoError(t, api.tracker.Add(object))
	}
	api.AddReactor("*", "*", clienttesting.ObjectReaction(api.tracker))
	return api
}

func (a fakeAPI) CoreV1() corev1.CoreV1Interface { return &fakecorev1.FakeCoreV1{Fake: a.Fake} }

func (a fakeAPI) CoordinationV1() coordinationv1.CoordinationV1Interface {
	return &fakecoordinationv1.FakeCoordinationV1{Fake: a.Fake}
}

func (a fakeAPI) ResourceV1() resourcev1.ResourceV1Interface {
	return &fakeresourcev1.FakeResourceV1{Fake: a.Fake}
}
