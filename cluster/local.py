"""Runs a command beside a two-node Ray cluster on this machine, to try what a real one does.

    python cluster/local.py hpo run experiment.yaml --address auto

Each node has half the cores. They listen on loopback only, and end with the command.
"""

import os
import signal
import subprocess
import sys

from ray.cluster_utils import Cluster

from hpo import cores
from hpo.workers.cluster import loopback


def main(command: list[str]) -> int:
    home = os.path.expanduser("~")
    node = {"num_cpus": max(cores.usable() // 2, 1), "include_dashboard": False}
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # it would log the cluster's end as an error
    with loopback():
        cluster = Cluster(initialize_head=True, head_node_args=node)
        try:
            cluster.add_node(**node)
            environment = os.environ | {"HOME": home, "RAY_ADDRESS": cluster.address}
            process = subprocess.Popen(command, env=environment)
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to handle
            signal.signal(signal.SIGTERM, lambda *_: process.terminate())
            return process.wait()
        except FileNotFoundError:
            sys.exit(f"{command[0]}: no such command. Is the environment activated?")
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
