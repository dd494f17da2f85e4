"""Running a shell command in a folder, apart from the rest of the machine and within bounds."""

import asyncio
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harnessdsl.environments.cleanup import uninterrupted
from harnessdsl.errors import InputError, Outage
from harnessdsl.limits import MAX_VALUE_CHARS

KEPT_BYTES = MAX_VALUE_CHARS - 1000
FLOOD_BYTES = 64_000_000
DEFAULT_IMAGE = "python:3.12-slim"

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
# The NUL shows that the sandbox started. The command comes on standard input, since an argument holds only 128 KiB.
_BASH = ("bash", "-c", 'ulimit -c 0 -f 1048576 -d 4194304 2>/dev/null; printf "\\0"; eval "$(cat)" </dev/null')


@dataclass(frozen=True)
class Outcome:
    output: str
    exit_code: int | None
    """None when the command was stopped, and then `stopped` says why."""
    truncated: bool
    stopped: str = ""


class Sandbox:
    """No isolation; subclasses add it. An episode's folder holds `work`, and `tmp`, which is also the home."""

    name = "none"

    def arguments(self, folder: Path, job: str) -> list[str]:
        return list(_BASH)

    def environment(self, folder: Path) -> dict[str, str]:
        return _variables(str(folder / "tmp"))

    def stop(self, job: str) -> None:
        """End whatever killing the process group does not."""

    async def run(self, command: str, folder: Path, timeout: float) -> Outcome:
        for part in (folder / "work", folder / "tmp"):  # An earlier command may have removed or locked them.
            part.mkdir(exist_ok=True)
            part.chmod(0o700)
        job = f"harnessdsl-{uuid.uuid4().hex}"
        with tempfile.TemporaryFile() as script:
            script.write(command.encode(errors="replace"))
            script.seek(0)
            process = _Process(self.arguments(folder, job), self.environment(folder), folder / "work", script.fileno())
        stopped = "cancelled"
        try:
            stopped = await process.watch(timeout)
        finally:
            await uninterrupted(asyncio.to_thread(self._end, process, job, bool(stopped)))
        complaint, started, output = process.kept.decode(errors="replace").partition("\0")
        if not started:
            raise Outage(f"{self.name} did not start the command: {complaint.strip()[:500] or stopped}")
        code = process.child.returncode
        exit_code = None if stopped else code if code >= 0 else 128 - code
        return Outcome(output, exit_code, process.seen > len(process.kept), stopped)

    def _end(self, process: "_Process", job: str, early: bool) -> None:
        process.end()
        if early:
            self.stop(job)

    async def fault(self) -> str | None:
        """Why this cannot run a command here, or None when it can."""
        folder = make_folder()
        try:
            outcome = await self.run("true", folder, 30)
        except OSError as error:
            return f"{self.name}: {'not installed' if isinstance(error, FileNotFoundError) else error}"
        except Outage as error:
            return error.message
        finally:
            await remove_folder(folder)
        return None if outcome.exit_code == 0 else f"{self.name}: {outcome.output.strip() or outcome.stopped}"


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    def arguments(self, folder: Path, job: str) -> list[str]:
        # No --new-session: bwrap already starts in a session without a terminal, and the flag would take the sandbox
        # out of our process group just before --die-with-parent holds, so that an early kill could miss it.
        words = [_program("bwrap"), "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
        for path in _SYSTEM:
            words += ["--ro-bind-try", path, path]
        words += ["--proc", "/proc", "--dev", "/dev", "--hostname", "sandbox"]
        words += ["--bind", str(folder / "work"), "/work", "--bind", str(folder / "tmp"), "/tmp"]
        return [*words, "--remount-ro", "/", "--chdir", "/work", *_BASH]

    def environment(self, folder: Path) -> dict[str, str]:
        # Given to bwrap itself: after --clearenv, its own variables could still be read in /proc/1/environ.
        return _variables("/tmp")


class Docker(Sandbox):
    name = "docker"

    def __init__(self) -> None:
        self.image = os.environ.get("HARNESSDSL_SHELL_IMAGE") or DEFAULT_IMAGE

    def arguments(self, folder: Path, job: str) -> list[str]:
        words = [_program("docker"), "run", "--rm", "--interactive", "--init", "--name", job, "--pull", "never"]
        words += ["--network", "none", "--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--read-only"]
        words += ["--pids-limit", "512", "--memory", "4g", "--log-driver", "none"]
        words += ["--user", f"{os.getuid()}:{os.getgid()}", "--workdir", "/work"]
        words += ["--volume", f"{folder / 'work'}:/work", "--volume", f"{folder / 'tmp'}:/tmp"]
        # The client would copy in the proxies of its own settings, which can hold passwords.
        proxies = {case(f"{kind}_proxy"): "" for kind in ("http", "https", "ftp", "all") for case in (str, str.upper)}
        for name, value in (_variables("/tmp") | proxies).items():
            words += ["--env", f"{name}={value}"] if name != "PATH" else []
        return [*words, "--entrypoint", _BASH[0], self.image, *_BASH[1:]]

    def environment(self, folder: Path) -> dict[str, str]:
        return dict(os.environ)  # For the client, which passes on only what --env names.

    def stop(self, job: str) -> None:
        with suppress(subprocess.TimeoutExpired):
            subprocess.run([_program("docker"), "rm", "--force", job], capture_output=True, timeout=30, check=False)


async def find_sandbox(allow_unsandboxed: bool) -> Sandbox:
    """The first that works here."""
    faults = []
    for sandbox in (Bubblewrap(), Docker(), *([Sandbox()] if allow_unsandboxed else [])):
        if (fault := await sandbox.fault()) is None:
            return sandbox
        faults.append(fault)
    raise InputError(
        "the shell environment has no sandbox for the model's commands\n  " + "\n  ".join(faults),
        f"install bubblewrap, or start Docker and pull {Docker().image}; "
        "--allow-unsandboxed runs the commands with all of your own rights",
    )


def make_folder() -> Path:
    return Path(tempfile.mkdtemp(prefix="harnessdsl-shell-"))


async def remove_folder(folder: Path) -> None:
    """With chmod and rm, because shutil.rmtree gives up on locked folders and on very deep ones."""
    script = ["/bin/sh", "-c", 'rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }', "sh", str(folder)]
    await uninterrupted(asyncio.to_thread(subprocess.run, script, capture_output=True, env={"PATH": _PATH}))


def _program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise FileNotFoundError(name)


def _variables(home: str) -> dict[str, str]:
    return {"PATH": _PATH, "HOME": home, "TMPDIR": home, "USER": "agent", "LANG": "C.UTF-8", "TERM": "dumb"}


class _Process:
    """A process group, and the head of its output."""

    def __init__(self, arguments: list[str], environment: dict[str, str], folder: Path, script: int) -> None:
        self.child = subprocess.Popen(
            arguments,
            stdin=script,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
        assert self.child.stdout
        self._pipe = self.child.stdout
        self.kept = bytearray()
        self.seen = 0

    async def watch(self, timeout: float) -> str:
        """Wait for the command itself and not for its pipe, which a child may hold. Gives any reason to stop it."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        loop.add_reader(self._pipe, lambda: self._read() or loop.remove_reader(self._pipe))
        try:
            while self.child.poll() is None:
                if loop.time() > deadline:
                    return f"stopped after {timeout:g} seconds"
                if self.seen > FLOOD_BYTES:
                    return f"stopped after {FLOOD_BYTES // 1_000_000} MB of output"
                await asyncio.sleep(0.01)
        finally:
            loop.remove_reader(self._pipe)
        return ""

    def end(self) -> None:
        """Kill the group, and read until its last member has let go of the pipe."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()
        deadline = time.monotonic() + 2
        poller = select.poll()
        poller.register(self._pipe, select.POLLIN)
        with self._pipe:
            while (left := deadline - time.monotonic()) > 0 and poller.poll(left * 1000) and self._read():
                pass

    def _read(self) -> bool:
        chunk = os.read(self._pipe.fileno(), 1 << 16)
        self.seen += len(chunk)
        self.kept += chunk[: KEPT_BYTES - len(self.kept)]
        return bool(chunk)
