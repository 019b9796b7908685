"""The sandbox: what a file entry's process may touch. Landlock limits its files, and seccomp its system calls."""

import ctypes
import errno
import os
import signal
import site
import socket
import ssl
import sys
import sysconfig
from pathlib import Path
from typing import Any

LANDLOCK_ABI = 3  # the first that also guards truncating a file
SYSTEM_PATHS = (
    *("/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64", "/etc/ld.so.cache", "/usr/share/zoneinfo"),
    "/etc/localtime",
    *("/dev/urandom", "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),  # NumPy and torch read these
)
# Anything that is not listed fails with EPERM: sockets, new processes, signals, mounts and the rest.
ALLOWED_CALLS = """
    read write readv writev pread64 pwrite64 lseek open openat close close_range dup dup2 dup3 pipe pipe2 sendfile
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents64
    getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 ftruncate fsync fdatasync umask
    creat link linkat symlink symlinkat truncate fallocate copy_file_range fadvise64 flock
    preadv preadv2 pwritev pwritev2
    mmap munmap mremap mprotect madvise brk msync membarrier get_mempolicy
    futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity getcpu
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall setitimer getitimer alarm exit exit_group
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage sysinfo uname getrandom
    getpid gettid getppid getuid geteuid getgid getegid getrlimit
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    sendto recvfrom sendmsg recvmsg shutdown getsockname getpeername getsockopt setsockopt
""".split()  # noqa: SIM905
# Landlock does not limit these to the entry's folder, and `shutil` needs them. So they succeed, and do nothing.
IGNORED_CALLS = ("chmod", "fchmod", "fchmodat", "fchown", "utime", "utimes", "utimensat")
UNSUPPORTED_CALLS = ("listxattr", "llistxattr", "flistxattr")  # as on a file system without extended attributes
CLONE_THREAD = 0x10000
SOCKET_TYPE_BITS = 0xF
PR_SET_PDEATHSIG = 1


def why_no_sandbox() -> str:
    """The reason that this system cannot sandbox an entry, or nothing if it can."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    try:
        import resource  # noqa: F401

        import py_landlock
        import pyseccomp  # noqa: F401

        if py_landlock.get_abi_version() < LANDLOCK_ABI:
            return "the sandbox needs the Landlock of Linux 6.2 or later"
    except Exception as error:  # each library has its own kinds
        return f"the sandbox needs Landlock and libseccomp: {error}"
    return ""


def readable_paths() -> list[Path]:
    """Python, the installed packages and the system's libraries. Not a whole checkout, which may hold anything."""
    places: list[str | Path] = [
        sysconfig.get_path("stdlib"),
        Path(sys.base_prefix, "lib"),
        *site.getsitepackages(),
        *SYSTEM_PATHS,
    ]
    places.append(site.getusersitepackages())
    for package in ("agents", "market_env", "scenarios"):
        places += sys.modules[package].__path__
    # HTTP clients read the public certificates as they start, even for a relay that needs none.
    places += filter(None, ssl.get_default_verify_paths()[:2])
    return [Path(place).resolve() for place in places if Path(place).exists()]


def system_call_filter() -> Any:
    """It takes a while to build, so it is built once and loaded by each entry's process."""
    import fcntl
    import termios

    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for name in ALLOWED_CALLS:
        rules.add_rule(seccomp.ALLOW, name)
    for name in IGNORED_CALLS:
        rules.add_rule(seccomp.ERRNO(0), name)
    for name in UNSUPPORTED_CALLS:
        rules.add_rule(seccomp.ERRNO(errno.ENOTSUP), name)
    # Threads, but no processes. The filter cannot read clone3's flags, and without it glibc uses clone.
    rules.add_rule(seccomp.ALLOW, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, CLONE_THREAD, CLONE_THREAD))
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    # asyncio needs a connected pair. A pair of datagram sockets could send to any socket on the machine.
    is_stream = seccomp.Arg(1, seccomp.MASKED_EQ, SOCKET_TYPE_BITS, socket.SOCK_STREAM)
    rules.add_rule(seccomp.ALLOW, "socketpair", seccomp.Arg(0, seccomp.EQ, socket.AF_UNIX), is_stream)
    rules.add_rule(seccomp.ALLOW, "prlimit64", seccomp.Arg(2, seccomp.EQ, 0))  # it reads a limit, and sets none
    # Not the commands that send a signal or take a lease.
    locking = fcntl.F_GETLK, fcntl.F_SETLK, fcntl.F_SETLKW
    flags = fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL
    for command in (*locking, *flags, fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC):
        rules.add_rule(seccomp.ALLOW, "fcntl", seccomp.Arg(1, seccomp.EQ, command))
    for command in (termios.TCGETS, termios.FIONBIO, termios.FIOCLEX, termios.FIONCLEX, termios.FIONREAD):
        rules.add_rule(seccomp.ALLOW, "ioctl", seccomp.Arg(1, seccomp.EQ, command))
    return rules


def end_with_parent() -> None:
    """The kernel kills this process when its parent ends, whatever it is doing."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def enter(readable: list[Path], scratch: Path, call_filter: Any) -> None:
    """For the rest of this process's life. It must have only one thread."""
    from py_landlock import AccessFs, Landlock

    reading = AccessFs.READ_FILE | AccessFs.READ_DIR
    writing = AccessFs.WRITE_FILE | AccessFs.TRUNCATE
    making = AccessFs.MAKE_REG | AccessFs.MAKE_DIR | AccessFs.MAKE_SYM
    arranging = making | AccessFs.REMOVE_FILE | AccessFs.REMOVE_DIR | AccessFs.REFER
    # The organiser's own folder may be on the path, where it would hide an entry's copy of its helper modules.
    sys.path[:] = [place for place in sys.path if any(Path(place).resolve().is_relative_to(own) for own in readable)]
    rules = Landlock()
    for path in readable:
        rules.add_path_rule(path, access=reading if path.is_dir() else AccessFs.READ_FILE)
    rules.add_path_rule(os.devnull, access=AccessFs.READ_FILE | writing)
    rules.add_path_rule(scratch, access=reading | writing | arranging)
    rules.apply()
    call_filter.load()

    def refuse_outside(event: str, arguments: tuple[Any, ...]) -> None:
        """It guards nothing. It tells an entry that an ignored call on someone else's file has not worked."""
        if event not in ("os.chmod", "os.utime") or isinstance(arguments[0], int):
            return
        if not Path(os.fsdecode(arguments[0])).resolve().is_relative_to(scratch.resolve()):
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM), arguments[0])

    sys.addaudithook(refuse_outside)
