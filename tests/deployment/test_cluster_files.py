import configparser
import re
import runpy
import shlex
import subprocess
import tomllib
from argparse import ArgumentParser
from importlib.metadata import version
from pathlib import Path

import sqlalchemy
from packaging.requirements import Requirement
from ruamel.yaml import YAML

from hpo.cli import run

ROOT = Path(__file__).parents[2]
CLUSTER = ROOT / "cluster"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def load(name):
    return list(YAML(typ="safe").load_all(CLUSTER / name))


def test_the_launcher_file_fits_rays_schema_and_installs_nothing_over_the_image():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(load("aws.yaml")[0])
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]


def test_the_kuberay_job_has_a_token_and_writes_to_the_persistent_volume():
    (job,), (claim, _) = load("kuberay-job.yaml"), load("kuberay-volume.yaml")
    cluster = job["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    head = cluster["headGroupSpec"]["template"]["spec"]
    (volume,), (mount,) = head["volumes"], head["containers"][0]["volumeMounts"]
    assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert mount["name"] == volume["name"]
    assert f"--out {mount['mountPath']}/" in job["spec"]["entrypoint"]


def test_versions_follow_the_project():
    (job,), (launcher,) = load("kuberay-job.yaml"), load("aws.yaml")
    cluster = job["spec"]["rayClusterSpec"]
    (ray,) = [r for r in map(Requirement, PROJECT["project"]["dependencies"]) if r.name == "ray"]
    assert cluster["rayVersion"] in ray.specifier
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    images = {group["template"]["spec"]["containers"][0]["image"] for group in groups}
    assert images == {launcher["docker"]["image"]} == {f"REGISTRY/swarm-hpo:{version('swarm-hpo')}"}


def test_the_servers_stay_on_loopback_and_have_no_default_password():
    services = load("servers/compose.yaml")[0]["services"]
    guide = (ROOT / "docs" / "clusters.md").read_text()
    for service in services.values():
        assert all(port.startswith("${HPO_BIND:-127.0.0.1}:") for port in service["ports"])
        secrets = [v for k, v in service["environment"].items() if re.search("PASSWORD|SECRET", k)]
        assert secrets
        for secret in secrets:
            assert re.fullmatch(r"\$\{(\w+):\?.*\}", secret)[1] in guide
    assert "--app-name=basic-auth" in services["mlflow"]["command"]


def test_mlflow_uses_databases_that_the_compose_file_creates():
    command = load("servers/compose.yaml")[0]["services"]["mlflow"]["command"]
    users = configparser.ConfigParser()
    users.read(CLUSTER / "servers" / "auth.ini")
    (runs,) = [word.partition("=")[2] for word in command if word.startswith("--backend-store")]
    for url in map(sqlalchemy.make_url, (runs, users["mlflow"]["database_uri"])):
        assert url.password is None
        statement = f"CREATE DATABASE {url.database} OWNER {url.username};"
        assert statement in (CLUSTER / "servers" / "databases.sql").read_text()


def test_the_build_context_holds_what_the_package_needs_and_nothing_else(project):
    from docker.utils.build import exclude_paths  # comes with MLflow

    needed = {PROJECT["project"]["readme"], "pyproject.toml", "constraints.txt", "LICENSE"}
    kinds = ["*.py", *PROJECT["tool"]["setuptools"]["package-data"]["*"]]
    for folder in PROJECT["tool"]["setuptools"]["package-dir"].values():
        needed |= {str(f.relative_to(ROOT)) for kind in kinds for f in (ROOT / folder).rglob(kind)}
    stray = [".env", "results/e/experiment.json", "hpo/id_rsa", "workloads/data/patients.csv"]
    for name in [*needed, *stray]:
        project.write(name, "")
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    kept = exclude_paths(str(project.path), [line for line in lines if not line.startswith("#")])
    assert {name for name in kept if Path(name).is_file()} == needed


def test_a_submitted_job_takes_its_code_and_named_data_but_no_secret(project):
    project.write(".gitignore", "*.csv\nlocal.py\nrig/")
    project.write("train.py", "import local")
    for name in ("local.py", "notes.txt", "listed.csv", "other.csv", "rig/a.csv", "id_rsa", ".env"):
        project.write(name, "")
    problems = "{objective: train.py:loss, files: listed.csv}, {workload: tabular, data: rig}"
    file = project.write("e.yaml", f"problems: [{problems}, {{workload: tabular, data: /head}}]")
    sent = runpy.run_path(str(CLUSTER / "submit.py"))["needed"](file).sent
    expected = {"e.yaml", "train.py", "local.py", "notes.txt", "listed.csv", "rig/a.csv"}
    assert {str(path.relative_to(project.path)) for path in sent} == expected


def test_the_slurm_script_parses():
    subprocess.run(["bash", "-n", CLUSTER / "slurm.sh"], check=True)


def commands():
    """Every `hpo run` in the guide's code blocks, and the KubeRay job's."""
    guide = (ROOT / "docs" / "clusters.md").read_text().replace("\\\n", " ")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL))
    text = blocks + load("kuberay-job.yaml")[0]["spec"]["entrypoint"]
    return re.findall(r"(?:hpo run|slurm\.sh|submit\.py) ([^#\n]*)", text)


def test_the_commands_shown_are_ones_that_hpo_run_takes():
    parser = ArgumentParser()
    run.add_arguments(parser)
    parsed = [parser.parse_args(shlex.split(command)) for command in commands()]
    assert len(parsed) > 5
    assert all(args.file for args in parsed)
