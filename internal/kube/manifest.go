package kube

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ferry/ferry/internal/protocol"
)

// A pod's containers. The first waits for the node program, and the others start from it.
const (
	UploadContainer  = "upload"
	NodeContainer    = "node"
	commandContainer = "command"
)

// Program is the node program in the NodeContainer.
const Program = protocol.PodDir + "/" + protocol.PodShown + "/" + protocol.NodeName

const (
	managerLabel = "app.kubernetes.io/managed-by"
	runLabel     = "ferry/run"

	// resultWait is how long a pod lasts by default, beyond its command's timeout.
	resultWait = 24 * time.Hour
)

// UploadLimit is how long the UploadContainer waits.
const UploadLimit = 15 * time.Minute

// awaitUpload is the script of the UploadContainer. It succeeds at a signal from the
// uploaded program, and fails if none comes because home has gone.
const awaitUpload = `trap "exit 0" USR1; trap "exit 1" TERM; sleep %.0f & wait; echo "nothing was uploaded"; exit 1`

// An object is a JSON object in a manifest.
type object = map[string]any

// Name is that of a run's pod, and of its policy.
func Name(run string) string { return "ferry-" + run }

// Lifetime is how long the cluster lets a run's pod live.
func (c Client) Lifetime(start *protocol.Start) time.Duration {
	return cmp.Or(c.Deadline, resultWait+time.Duration(start.Pod.Seconds)*time.Second)
}

func (c Client) manifest(start *protocol.Start, ranges limitRanges) object {
	box := start.Sandbox
	whole := []object{{"name": "ferry", "mountPath": protocol.PodDir}}
	volumes := []object{{"name": "ferry", "emptyDir": object{}}}
	if c.Claim != "" {
		whole = append(whole, object{"name": "claim", "mountPath": protocol.ClaimDir})
		volumes = append(volumes, object{"name": "claim", "persistentVolumeClaim": object{"claimName": c.Claim}})
	}
	part := func(folder, target string) object {
		return object{"name": "ferry", "subPath": folder, "mountPath": target, "readOnly": strings.HasPrefix(folder, protocol.PodShown)}
	}
	shown := []object{
		part(protocol.PodShown, "/.ferry"), part(protocol.PodWorkspace, protocol.WorkspaceDir),
		part(protocol.PodHome, protocol.PodHomeInside), part(protocol.PodApart, protocol.PodApartInside), part(protocol.PodScratch, "/tmp"),
		part(protocol.PodResolver, "/etc/resolv.conf"),
	}
	container := func(name, image string, privileges object, asked resources, mounts []object, command ...string) object {
		return compact(object{
			"name": name, "image": image, "imagePullPolicy": c.PullPolicy, "command": command, "workingDir": "/",
			"resources": asked.object(), "volumeMounts": mounts, "securityContext": privileges,
			"terminationMessagePolicy": "FallbackToLogsOnError",
		})
	}
	var secrets []object
	for _, name := range c.PullSecrets {
		secrets = append(secrets, object{"name": name})
	}
	services := c.partsOfServices(start, ranges)
	wait := fmt.Sprintf(awaitUpload, UploadLimit.Seconds())
	nodeRights, nodeNeeds := nodePrivileges(box), nodeResources(box, ranges)
	uploaded := slices.Concat(whole, services.uploadMounts)
	shown = append(shown, services.commandMounts...)
	// The pod's own /dev/shm has 64 MiB, which is too little for PyTorch or NCCL, and every container can read it.
	if box.GPUs != 0 || len(services.volumes) > 0 {
		volumes = append(volumes, object{"name": "shm", "emptyDir": object{"medium": "Memory"}})
		shown = append(shown, object{"name": "shm", "mountPath": "/dev/shm"})
	}
	identity := c.identity(box)
	identity["sysctls"] = services.sysctls
	upload := container(UploadContainer, cmp.Or(c.ShellImage, box.Image), nodeRights, nodeNeeds, uploaded, "sh", "-c", wait)
	command := container(commandContainer, box.Image, commandPrivileges(box), commandResources(box, ranges), shown,
		protocol.Program, protocol.InitVerb, protocol.PodDir)
	node := container(NodeContainer, box.Image, nodeRights, nodeNeeds, whole, Program, protocol.KeepVerb, protocol.PodDir)
	return object{
		"apiVersion": "v1", "kind": "Pod", "metadata": c.metadata(start.Run),
		"spec": compact(object{
			"restartPolicy": "Never", "terminationGracePeriodSeconds": 2,
			"activeDeadlineSeconds":        int64(math.Ceil(c.Lifetime(start).Seconds())),
			"automountServiceAccountToken": false, "enableServiceLinks": false, "hostname": "ferry",
			"securityContext": identity, "serviceAccountName": c.ServiceAccount,
			"runtimeClassName": cmp.Or(box.Runtime, c.RuntimeClass),
			"nodeSelector":     merged(map[string]string{"kubernetes.io/os": "linux"}, c.NodeSelector), "tolerations": c.tolerations(),
			"imagePullSecrets": secrets, "volumes": append(volumes, services.volumes...),
			"initContainers": append([]object{upload}, services.initContainers...),
			"containers":     append(services.containers, command, node),
		}),
	}
}

// metadata lets the user's labels and annotations replace the defaults, but not the labels by which ferry finds the pod.
func (c Client) metadata(run string) object {
	labels := merged(map[string]string{"sidecar.istio.io/inject": "false"}, c.Labels)
	labels[managerLabel] = "ferry"
	labels[runLabel] = run
	// A pod that is moved loses its run.
	stayPut := map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
	return object{"name": Name(run), "labels": labels, "annotations": merged(stayPut, c.Annotations)}
}

// compact leaves out the settings that are empty text.
func compact(settings object) object {
	maps.DeleteFunc(settings, func(_ string, value any) bool { return value == "" })
	return settings
}

func merged(base, over map[string]string) map[string]string {
	maps.Copy(base, over)
	return base
}

func (c Client) tolerations() (all []object) {
	for _, t := range c.Tolerations {
		operator := "Equal"
		if t.Value == "" {
			operator = "Exists"
		}
		all = append(all, compact(object{"key": t.Key, "operator": operator, "value": t.Value, "effect": t.Effect}))
	}
	return all
}
