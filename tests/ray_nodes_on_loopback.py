"""Start a Ray node on loopback for each JSON object of variables in the arguments. Each line on stdin kills one."""

import json
import os
import sys

import ray._private.node
from ray.cluster_utils import Cluster

# The dashboard asks cloud metadata services where it runs, even with usage statistics off.
ray._private.node.Node.start_api_server = lambda *arguments, **options: None
cluster = Cluster()
try:
    nodes = []
    for variables in map(json.loads, sys.argv[1:]):
        os.environ.update(variables)
        cpus = int(variables.get("CPUS", 0))
        nodes.append(cluster.add_node(num_cpus=cpus, num_gpus=0, object_store_memory=80 << 20, include_dashboard=False))
    print("address", cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(nodes.pop(), allow_graceful=True)
        print("killed", flush=True)
finally:
    cluster.shutdown()
