#!/usr/bin/env bash
# Runs a command where a real kubelet and containerd can do the host no harm: in child cgroups, and in namespaces of
# their own, with a bridge that has no link out. Everything that the command starts or mounts ends with it.
#
# Needs root and cgroup v1.
set -euo pipefail

readonly hierarchy=/sys/fs/cgroup
readonly controllers=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)

outside() {
  if [[ ! -e $hierarchy/memory/cgroup.procs ]]; then
    echo "this test needs cgroup v1" >&2
    exit 1
  fi
  state=$(mktemp -d -t hrr-node-XXXXXX)
  groups=()
  trap 'rm -rf "$state"; ((${#groups[@]} == 0)) || find "${groups[@]}" -depth -type d -delete' EXIT

  local controller parent
  for controller in "${controllers[@]}"; do
    parent=$hierarchy/$controller$(awk -F: -v name="$controller" \
      '$2 ~ "(^|[,=])" name "(,|$)" { print $3 }' /proc/self/cgroup)
    mkdir "$parent/hrr-node-$$"
    groups+=("$parent/hrr-node-$$")
    if [[ $controller == cpuset ]]; then
      cat "$parent/cpuset.cpus" >"${groups[-1]}/cpuset.cpus"
      cat "$parent/cpuset.mems" >"${groups[-1]}/cpuset.mems"
    fi
  done
  (
    for group in "${groups[@]}"; do
      echo "$BASHPID" >"$group/cgroup.procs"
    done
    HRR_TEST_NODE_STATE=$state exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child \
      --mount-proc --propagation private bash "$0" "$@"
  )
}

inside() {
  hostname node

  # The kubelet insists on these settings. It is shown files that have them, and cannot change the host's.
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  mount -t tmpfs tmpfs /run
  local setting file
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done

  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs "$hierarchy"
  local controller
  for controller in "${controllers[@]}"; do
    mkdir "$hierarchy/$controller"
    mount -t cgroup -o "${controller/systemd/none,name=systemd}" cgroup "$hierarchy/$controller"
  done

  mkdir "$HRR_TEST_NODE_STATE"/{lib,log,tmp}
  mount --bind "$HRR_TEST_NODE_STATE/lib" /var/lib
  mount --bind "$HRR_TEST_NODE_STATE/log" /var/log
  mount --make-rshared /

  ip link set lo up
  # Without an address of its own, a bridge borrows one from a pod, and loses it with that pod.
  ip link add cni0 address 02:00:00:00:00:01 type bridge
  ip address add 10.200.0.1/24 dev cni0
  ip link set cni0 up
  ip route add 10.96.0.0/16 dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

  # This shell stays, as the process that reaps orphans.
  TMPDIR=$HRR_TEST_NODE_STATE/tmp "$@"
}

if (($$ == 1)) && [[ -v HRR_TEST_NODE_STATE ]]; then inside "$@"; else outside "$@"; fi
