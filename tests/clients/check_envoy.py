"""Parses exported routes and clusters with Envoy's published message definitions.

Usage: pip install xds-protos && python3 tests/clients/check_envoy.py PATH/TO/slackline
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.route.v3.route_components_pb2 import Route
from envoy.extensions.retry.host.previous_hosts.v3.previous_hosts_pb2 import PreviousHostsPredicate
from google.protobuf.json_format import ParseDict

SCENARIO = """
services.s.time.lognormal = { median = "40ms", p99 = "400ms" }
workflows.w = { flow = "s", deadline = "300ms", target = 0.999 }
policies.plain = {}
policies.hedged.invoke = "hedge"
policies.retried = { timeout = "100ms", retry = { count = 2, backoff = "5ms" } }
"""


def export(command: str, folder: Path, policy: str) -> Route:
    """The route of a policy. An unknown field or a malformed value raises an error."""
    arguments = ["export", "s.toml", "--to", "envoy", "--policy", policy, "--out", policy]
    subprocess.run([command, *arguments], cwd=folder, check=True, capture_output=True)
    config = json.loads((folder / policy / "envoy.json").read_text())
    cluster = ParseDict(config["clusters"][0], Cluster())
    route = ParseDict(config["routes"][0], Route())
    assert route.route.cluster == cluster.name
    assert cluster.circuit_breakers.thresholds[0].max_retries.value > 3
    assert route.route.timeout.ToMilliseconds() == 300
    return route


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "s.toml").write_text(SCENARIO)
        plain, hedged, retried = (
            export(str(Path(sys.argv[1]).resolve()), Path(name), policy).route
            for policy in ["plain", "hedged", "retried"]
        )
    assert not plain.HasField("retry_policy")
    assert hedged.hedge_policy.hedge_on_per_try_timeout
    assert not retried.HasField("hedge_policy")
    for policy in [hedged.retry_policy, retried.retry_policy]:
        assert policy.retry_on and policy.num_retries.value > 0
        assert 0 < policy.per_try_timeout.ToMilliseconds() < 300
        back_off = policy.retry_back_off
        assert 0 < back_off.base_interval.ToNanoseconds() <= back_off.max_interval.ToNanoseconds()
        assert policy.retry_host_predicate[0].typed_config.Is(PreviousHostsPredicate.DESCRIPTOR)
    print("Envoy's definitions accept all three exports")


if __name__ == "__main__":
    main()
