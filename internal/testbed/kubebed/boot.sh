# Process 1 of a cluster, in its folder and in namespaces of its own. All its
# processes end with this one, which ends with its stdin.
mount --make-rprivate /
mount -t proc proc /proc
for folder in /run /var/log /var/lib; do mount -t tmpfs -o mode=755 bed $folder; done
hostname node

# The cgroup namespace begins at the cluster's own cgroups, and these mounts show no others.
mount -t tmpfs -o mode=755 cgroups /sys/fs/cgroup
for controllers in $HIERARCHIES; do
	mkdir /sys/fs/cgroup/"${controllers#name=}"
	mount -t cgroup -o "$controllers" cgroup /sys/fs/cgroup/"${controllers#name=}"
done

# kubelet would change these kernel settings, so it is shown the values that it wants.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=/run/$(basename "${setting%=*}")
	echo "${setting#*=}" >"$file"
	mount --bind "$file" /proc/sys/"${setting%=*}"
done
mkdir -p kubelet
mount --bind kubelet kubelet
mount --make-rshared kubelet

# There is no route out. With no kube-proxy, the API server itself holds its service's address.
ip link set lo up
ip link add pods address 02:00:00:00:00:01 type bridge
ip address add 10.244.0.1/24 dev pods
ip address add 10.96.0.1/32 dev pods
ip link set pods up

openssl ecparam -genkey -name prime256v1 -noout -out accounts.key
openssl req -x509 -key accounts.key -subj /CN=node -days 2 -out server.crt

etcd --data-dir /run/etcd --unsafe-no-fsync --heartbeat-interval 10 --election-timeout 50 \
	--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
	--listen-peer-urls http://127.0.0.1:2380 --log-level warn >etcd.log 2>&1 &
containerd --config containerd.toml >containerd.log 2>&1 &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --secure-port 443 --advertise-address 10.244.0.1 \
	--tls-cert-file server.crt --tls-private-key-file accounts.key --token-auth-file tokens.csv --authorization-mode RBAC \
	--service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer https://node \
	--service-cluster-ip-range 10.96.0.0/24 --kubelet-preferred-address-types InternalIP \
	--enable-priority-and-fairness=false >apiserver.log 2>&1 &
(
	until [ -e api-ready ]; do sleep 0.1; done
	kube-controller-manager --kubeconfig inside.json --leader-elect=false --secure-port 0 --kube-api-qps 500 --kube-api-burst 500 \
		--controllers serviceaccount,resourcequota,garbagecollector,persistentvolume-binder,nodelifecycle >controllers.log 2>&1 &
	kube-scheduler --kubeconfig inside.json --leader-elect=false --secure-port 0 >scheduler.log 2>&1 &
	exec kubelet --kubeconfig inside.json --config kubelet.json --root-dir "$PWD/kubelet" --node-ip 10.244.0.1 >kubelet.log 2>&1
) &
# A shell reaps orphans while it waits for a program, but not while it reads.
cat >/dev/null
exit
