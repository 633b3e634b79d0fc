#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the guest of run.py. It mounts the host's files read-only, runs /job/command
# among them, and leaves the exit status in /job/status.
set -e

/bin/busybox --install -s /bin
export PATH=/bin
for module in /modules/*; do
    insmod "$module"
done

# mount_shared TAG OPTIONS FOLDER
mount_shared() {
    mkdir -p "$3"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$2" "$1" "$3"
}

mount_shared job rw /job
mount_shared host ro,cache=loose /uncovered
mkdir /host
mount -o bind /uncovered /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t cgroup2 cgroup2 /host/sys/fs/cgroup
# As systemd does. Until some controller is enabled, new cgroups lack perf_event too.
echo +pids >/host/sys/fs/cgroup/cgroup.subtree_control
mount -t devtmpfs devtmpfs /host/dev
mkdir /host/dev/pts /host/dev/shm
ln -s /proc/self/fd /host/dev/fd
ln -s fd/0 /host/dev/stdin
ln -s fd/1 /host/dev/stdout
ln -s fd/2 /host/dev/stderr
mount -t devpts devpts /host/dev/pts
for folder in tmp var/tmp run dev/shm; do
    mount -t tmpfs tmpfs "/host/$folder"
done
# The checkout may lie below one of those folders.
while read -r folder; do
    if [ ! -e "/host$folder" ]; then
        mkdir -p "/host$folder"
        mount -o bind "/uncovered$folder" "/host$folder"
    fi
done </job/visible
if read -r folder </job/writable; then
    mount_shared writable rw,cache=mmap "/host$folder"
fi

hostname guest
ip link set lo up
echo 2 >/host/proc/sys/kernel/perf_event_paranoid
stty -opost
echo 0 >/host/proc/sys/kernel/printk

# The kernel refuses user namespaces after a chroot, unless that is to what is mounted at /.
cd /host
mount -o move . /
set +e
{
    sh /job/command <dev/null 2>&1
    echo $? >/job/status
} | cat
sync
poweroff -f
