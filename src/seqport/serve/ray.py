"""The same application as a Ray Serve deployment.

serve run seqport.serve.ray:build bundles=/models/en-de,/models/en-zh max_replicas=8
"""

import os
from typing import Any

import ray
from pydantic import BaseModel, ConfigDict
from ray import serve

from seqport.bundle.location import is_on_hub
from seqport.serve.app import create_app
from seqport.serve.service import Service
from seqport.serve.settings import ServerSettings


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    bundles: str  # folders that every node can read or hf:// addresses, with commas between
    min_replicas: int = 1
    max_replicas: int = 4
    threads: int = 2  # for each replica
    gpus: float | None = None  # for each replica; by default one, if the cluster has any
    max_queue: int = ServerSettings.max_queue


def build(given: dict[str, Any]) -> Any:
    arguments = Arguments(**given)
    gpus = arguments.gpus
    if gpus is None:
        if not ray.is_initialized():
            ray.init(address="auto")
        gpus = min(1, ray.cluster_resources().get("GPU", 0))
    given_bundles = arguments.bundles.split(",")
    bundles = [each if is_on_hub(each) else os.path.abspath(each) for each in given_bundles]

    def application() -> Any:  # built in each replica
        settings = ServerSettings(
            api_key=os.environ.get("SEQPORT_API_KEY"), max_queue=arguments.max_queue
        )
        device = "auto" if gpus else "cpu"
        return create_app(Service(bundles, settings, device=device, threads=arguments.threads))

    @serve.deployment(
        name="seqport",
        ray_actor_options={"num_cpus": arguments.threads, "num_gpus": gpus},
        # Requests must reach a replica together to share a batch.
        max_ongoing_requests=arguments.max_queue,
        max_queued_requests=arguments.max_queue,
        autoscaling_config={
            "min_replicas": arguments.min_replicas,
            "max_replicas": arguments.max_replicas,
            "target_ongoing_requests": 32,
        },
        logging_config={"enable_access_log": False},
    )
    @serve.ingress(application)
    class Replica:
        pass

    return Replica.bind()  # type: ignore[attr-defined]
