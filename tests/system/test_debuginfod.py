"""Files from a real debuginfod, which each run of this file starts for itself."""
import contextlib
import http.client
import re
import shutil
import socket
import subprocess
import time

import pytest

from harness import need
from kernels import IDENTITY, imported, link_kernel, record_kernel
from locating import Scene, assert_named_from, names
from naming import build_id, finalized_module, tool
from stored import Stored

LOOPBACK = "127.0.0.1"
# This debuginfod cannot be told an address, and would listen on every one.
BIND_TO_LOOPBACK = """\
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>
int bind(int socket, const struct sockaddr *address, socklen_t size) {
    if (address->sa_family == AF_INET)
        ((struct sockaddr_in *)address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (address->sa_family == AF_INET6)
        ((struct sockaddr_in6 *)address)->sin6_addr =
            (struct in6_addr){{{[10] = 255, 255, 127, 0, 0, 1}}};
    return syscall(SYS_bind, socket, address, size);
}
"""
HOLDER = """\
#include <math.h>
int main(void) {
    char *volatile held = (char *)erf + 16;
    for (volatile int i = 0; i < 100000000; i++)
        continue;
    return !held;
}
"""


class Server:
    def __init__(self, folder):
        self.log = folder / "log"
        with socket.create_server((LOOPBACK, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.env = {"DEBUGINFOD_URLS": f"http://{LOOPBACK}:{self.port}",
                    "DEBUGINFOD_CACHE_PATH": "cache"}

    def has(self, identity, part):
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.port, 10)) as client:
            with contextlib.suppress(ConnectionError):
                client.request("GET", f"/buildid/{identity}/{part}")
                return client.getresponse().status == 200
        return False


@pytest.fixture(scope="module")
def server(tmp_path_factory, subjects):
    """It has the stripped program, its debug file, and a kernel."""
    folder = tmp_path_factory.mktemp("debuginfod")
    files = link_kernel(folder / "files/vmlinux").parent
    whole = subjects.build("locate_spin.c", name="spin")
    tool("objcopy", "--only-keep-debug", whole, files / "debug")
    tool("objcopy", "--strip-all", whole, files / "stripped")
    tool("gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "bind.so", input=BIND_TO_LOOPBACK)
    made = Server(folder)
    command = [need("debuginfod"), "-p", str(made.port), "-d", folder / "index", "-F", files]
    with made.log.open("w") as log, subprocess.Popen(
            command, stdout=log, stderr=log, env={"LD_PRELOAD": folder / "bind.so"}) as process:
        try:
            deadline = time.monotonic() + 60
            while not (made.has(IDENTITY, "debuginfo") and made.has(build_id(whole), "debuginfo")
                       and made.has(build_id(whole), "executable")):
                assert process.poll() is None and time.monotonic() < deadline, made.log.read_text()
                time.sleep(0.1)
            yield made
        finally:
            process.kill()


def asked(prof):
    """The library keeps a folder for each build ID that it has asked for."""
    return {path.name for path in prof.folder.glob("cache/*") if path.is_dir()}


def test_the_server_gives_names_and_whole_stacks(prof, subjects, server):
    scene = Scene(prof, subjects)
    scene.binary.unlink()
    assert scene.finalize(env={"DEBUGINFOD_CACHE_PATH": "cache"}).status == "missing"
    assert not (prof.folder / "cache").exists()

    assert_named_from(scene.finalize(env=server.env), f"{build_id(scene.whole)}/debuginfo")
    assert "debuginfod-failed" not in scene.messages
    in_spin = [frames for frames, _ in prof.stacks(result="finalized2") if "spin" in frames[1:]]
    assert in_spin and all(frames[1] == "_start" for frames in in_spin)


def test_the_server_comes_last(prof, subjects, server):
    scene = Scene(prof, subjects)
    assert_named_from(scene.finalize(env=server.env), scene.binary)
    assert build_id(scene.whole) not in asked(prof)


def test_only_modules_with_frames_are_asked_for(prof, server):
    """libm is known from a word on the stack alone."""
    tool("gcc", "-O2", "-xc", "-", "-lm", "-o", prof.folder / "holder", input=HOLDER)
    prof.collect("-r", "r", "--", "./holder")
    prof.finalize("r", "--sysroot", "r", env=server.env)
    with_frames = {module.identity for module in Stored(prof.folder / "r").modules}
    assert build_id(prof.folder / "holder") in asked(prof) <= with_frames
    assert "debuginfod-failed" not in prof.warnings()


def test_a_download_is_checked_by_identity(prof, subjects, server):
    scene = Scene(prof, subjects)
    scene.binary.unlink()
    scene.finalize(env=server.env)
    for path in (prof.folder / "cache" / build_id(scene.whole)).iterdir():
        path.unlink()
        shutil.copy(scene.rebuilt, path)
    module = scene.finalize(env=server.env)
    assert (module.status, names(module)) == ("mismatched", set())


def test_the_server_gives_a_kernel(prof, server):
    record_kernel(prof, 0x3000)
    assert imported(prof, "[kernel]", env=server.env) == {0x3000: ["first", "inner"]}


@pytest.mark.parametrize("broken, cause", [("server", "Connection refused; check DEBUGINFOD_URLS"),
                                           ("library", "install libdebuginfod1")])
def test_a_failure_is_told_once_and_costs_nothing_else(prof, subjects, broken, cause):
    scene = Scene(prof, subjects, bundle=None)
    scene.binary.unlink()
    if broken == "library":
        (prof.folder / "libdebuginfod.so.1").touch()
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        scene.finalize(env={"DEBUGINFOD_URLS": f"http://{LOOPBACK}:{closed.getsockname()[1]}",
                            "LD_LIBRARY_PATH": str(prof.folder)})
    [line] = re.findall(r".*\[debuginfod-failed\]", scene.messages)
    assert cause in line
    assert "spin" in names(finalized_module(prof.folder / "finalized1", "spin"))
