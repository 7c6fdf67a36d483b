"""The folder `deploy` as kustomize and Compose read it, and the commands that its manual gives."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from string import Template

import yaml

from tests.cluster.daemons import tool

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def rendered(overlay):
    built = subprocess.run([tool("kustomize"), "build", overlay], capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")
    return list(yaml.safe_load_all(built.stdout))


def example_with_the_pull(folder, settings=(), files=()):
    """Copy the example, and edit it as the manual says. `files` go beside the site profile."""
    overlay = shutil.copytree(DEPLOY / "k8s", folder / "k8s") / "example"
    # This takes in the pull and the sign-in, which the example has as comments.
    edited = yaml.safe_load((overlay / "kustomization.yaml").read_text().replace("# - ", "- "))
    variables, site = edited["configMapGenerator"]
    variables["literals"] += [re.search(r"`(FEBRIS_RIGHTS=[^`]*pull[^`]*)`", manual())[1], *settings]
    site["files"] += [Path(shutil.copy(file, overlay)).name for file in files]
    (overlay / "kustomization.yaml").write_text(yaml.safe_dump(edited))
    return overlay


def of_kind(manifests, kind):
    return {found["metadata"]["name"]: found for found in manifests if found["kind"] == kind}


def composed(*options, **variables):
    command = [tool("docker-compose"), *options, "config", "--format", "json"]
    environment = variables | {"PATH": os.environ["PATH"]}
    done = subprocess.run(command, cwd=DEPLOY / "compose", env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def manual():
    return (ROOT / "docs" / "kubernetes.md").read_text()


def documented_commands(heading, **variables):
    """Return the words of each command in the first block of a section of the manual."""
    block = manual().partition(f"# {heading}\n")[2].partition("```sh\n")[2].partition("```")[0]
    return [shlex.split(line) for line in Template(block).safe_substitute(variables).replace("\\\n", "").splitlines()]
