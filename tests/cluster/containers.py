"""Runs containers' commands as processes, as a kubelet or Compose would set them up.

Only addresses, ports and paths differ. Each container has a folder for its root, in which its mounts are links.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from febris.shared.config.settings import Settings
from tests.cluster.rendering import ROOT, of_kind
from tests.support.servers import eventually, free_port

HTTP_PORT = Settings(home=Path()).port
POD_ADDRESS = "10.244.0.7"
"""This is only ever sent as a Host header."""


def _in_the_image(instruction):
    return re.search(rf"^{instruction} (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1]


IMAGE_VARIABLES = dict(pair.split("=") for pair in _in_the_image("ENV").split() if not pair.startswith("PATH="))
ENTRYPOINT = json.loads(_in_the_image("ENTRYPOINT"))
HEALTHCHECK = json.loads(_in_the_image("HEALTHCHECK").partition("CMD ")[2])


class Container:
    """`mounts` gives each path its folder, and whether it is writable. `addresses` says where each other server is."""

    def __init__(self, root, command, variables, mounts, addresses):
        self.root, self.command, self.addresses = root, command, addresses
        self.variables, self.process = IMAGE_VARIABLES | variables, None
        self.ports = {HTTP_PORT: free_port()}
        if mllp_port := self.variables.get("FEBRIS_MLLP_PORT"):
            self.ports[int(mllp_port)] = free_port()
        self.log_path = root.with_suffix(".log")
        self._writable = [f"{root}{path}/" for path, (_, is_writable) in mounts.items() if is_writable]
        for path, (folder, _) in mounts.items():
            folder.mkdir(parents=True, exist_ok=True)
            (link := Path(f"{root}{path}")).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(folder)

    def _mapped(self, text):
        if text.startswith("/") and not text.startswith("/dev/"):
            return f"{self.root}{text}"
        return self.addresses.get(text, text)

    def _environment(self):
        variables = {name: self._mapped(text) for name, text in self.variables.items()}
        variables |= {"FEBRIS_HOST": "127.0.0.1", "FEBRIS_PORT": str(self.ports[HTTP_PORT])}
        if mllp_port := variables.get("FEBRIS_MLLP_PORT"):
            variables["FEBRIS_MLLP_PORT"] = str(self.ports[int(mllp_port)])
        for name in ("FEBRIS_KAFKA", "FEBRIS_REDIS", "FEBRIS_EHR_URL", "FEBRIS_PACS_URL"):
            assert "127.0.0.1:" in (variables.get(name) or "127.0.0.1:"), f"{name} is not mapped to loopback"
        return variables | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": f"{Path(__file__).with_name('read_only')}{os.pathsep}{ROOT}",
            "HOME": variables["FEBRIS_HOME"],
            "TMPDIR": f"{self.root}/tmp",
            "CONTAINER_ROOT": f"{self.root}/",
            "CONTAINER_WRITABLE": json.dumps(self._writable),
        }

    def start(self):
        command = [self._mapped(word) for word in self.command]
        assert {urlsplit(word).hostname for word in command} <= {None, "127.0.0.1"}
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.root, env=self._environment(), stdout=log, stderr=log)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def exec(self, *command, stdin=b"", **variables):
        mapped = {name: self._mapped(text) for name, text in variables.items()}
        done = subprocess.run(
            [self._mapped(word) for word in command],
            cwd=self.root,
            env=self._environment() | mapped,
            input=stdin,
            capture_output=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.ports[HTTP_PORT]}"

    def request(self, method, path, host, token=None, headers=None, **options):
        headers = {"Host": host} | ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        return httpx.request(method, self.url + path, headers=headers, timeout=60, trust_env=False, **options)

    def wait_until(self, condition):
        def holds():
            assert self.process.poll() is None, self.log_path.read_text()
            try:
                return condition()
            except httpx.TransportError:
                return False

        return eventually(holds, 180)


class Stack(ExitStack):
    """Containers by the name of their workload, which are killed on the way out."""

    def __init__(self, folder, addresses):
        super().__init__()
        self.folder, self.addresses, self.containers = folder, addresses, {}

    def __getitem__(self, name):
        return self.containers[name]

    def _add(self, name, command, variables, mounts):
        self.containers[name] = Container(self.folder / "roots" / name, command, variables, mounts, self.addresses)
        self.callback(self.containers[name].kill)

    def add_pods(self, manifests, secrets):
        """`secrets` has the keys and values of each Secret."""
        maps = {name: found["data"] for name, found in of_kind(manifests, "ConfigMap").items()}
        for name, deployment in of_kind(manifests, "Deployment").items():
            pod = deployment["spec"]["template"]["spec"]
            (container,) = pod["containers"]
            folders = {
                volume["name"]: self._volume(name, volume, manifests, maps, secrets) for volume in pod["volumes"]
            }
            mounts = {
                mount["mountPath"]: (folders[mount["name"]], not mount.get("readOnly"))
                for mount in container["volumeMounts"]
            }
            command = container.get("command", ENTRYPOINT) + container.get("args", [])
            self._add(name.removeprefix("febris-"), command, _variables_of(container, maps, secrets), mounts)

    def _volume(self, pod, volume, manifests, maps, secrets):
        if claim := volume.get("persistentVolumeClaim"):
            assert claim["claimName"] in of_kind(manifests, "PersistentVolumeClaim")
            return self.folder / "volumes" / claim["claimName"]
        (folder := self.folder / "volumes" / pod / volume["name"]).mkdir(parents=True)
        if "emptyDir" not in volume:
            files = secrets[volume["secret"]["secretName"]] if "secret" in volume else maps[volume["configMap"]["name"]]
            for name, text in files.items():
                (folder / name).write_text(text)
        return folder

    def add_compose_services(self, services):
        for name, service in services.items():
            if service["image"] != "febris":
                continue
            mounts = dict.fromkeys(service["tmpfs"], (self.folder / "volumes" / name, True))
            for volume in service["volumes"]:  # The source of a bind mount is an absolute path, and so stays as it is.
                mounts[volume["target"]] = self.folder / "volumes" / volume["source"], not volume.get("read_only")
            self._add(name, ENTRYPOINT + service["command"], service["environment"], mounts)


def _variables_of(container, maps, secrets):
    """Return a container's variables. `env` overrides `envFrom`, and $(NAME) stands for an earlier variable."""
    variables = {}
    for source in container["envFrom"]:
        variables |= maps[source["configMapRef"]["name"]]
    for variable in container["env"]:
        if "valueFrom" not in variable:
            variables[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], variable["value"])
            continue
        source = variable["valueFrom"]["secretKeyRef"]
        if not source.get("optional") or source["key"] in secrets[source["name"]]:
            variables[variable["name"]] = secrets[source["name"]][source["key"]]
    return variables


def secrets_made_by(commands, folder):
    """Return what the `kubectl create secret` among some commands make, when they are run in a folder."""
    secrets = {}
    for words in commands:
        if "secret" in words:
            name, *options = words[words.index("generic") + 1 :]
            secrets[name] = {}
            for option, _, given in (option.partition("=") for option in options):
                key, _, value = given.partition("=")
                secrets[name][key] = (folder / key).read_text() if option == "--from-file" else value
    return secrets
