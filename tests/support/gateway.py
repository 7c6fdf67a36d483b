"""The example's HTTPRoute, read as a gateway reads it."""

from pathlib import Path

import yaml

ROUTE = yaml.safe_load((Path(__file__).parents[2] / "deploy/k8s/example/gateway.yaml").read_text())


def backend(method, path):
    """Choose as the Gateway API does: an exact path, the longest prefix, a match of the method, the first rule."""
    fitting = []
    for number, rule in enumerate(ROUTE["spec"]["rules"]):
        for match in rule["matches"]:
            is_exact, value = match["path"]["type"] == "Exact", match["path"]["value"]
            fits = path == value or (not is_exact and path.startswith(value.rstrip("/") + "/"))
            if fits and match.get("method", method) == method:
                fitting.append((is_exact, len(value), "method" in match, -number, rule["backendRefs"][0]["name"]))
    return max(fitting)[-1]
