"""Prints "ready" just before one thread sleeps and the other waits for a lock, both for good."""
import threading
import time


def nap():
    napping.release()
    time.sleep(1e6)


def wait_for_lock():
    print("ready", flush=True)
    napping.acquire()


napping = threading.Lock()
napping.acquire()
threading.Thread(target=nap, daemon=True).start()
napping.acquire()
wait_for_lock()
