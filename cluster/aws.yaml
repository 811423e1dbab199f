# An autoscaling cluster for Ray's launcher. Replace REGISTRY and AMI; see docs/clusters.md.
cluster_name: hpo
max_workers: 8
idle_timeout_minutes: 5

# The launcher copies your ~/.ray/auth_token to every node, and creates it if it is missing.
auth_mode: token
auth:
  ssh_user: ubuntu

provider:
  type: aws
  region: us-east-1
  # Taking the cluster down stops its machines and keeps their disks.
  cache_stopped_nodes: true

docker:
  image: REGISTRY/swarm-hpo:0.1.0
  container_name: hpo
  run_options: ["--ulimit nofile=65536:65536"]
  # The container is removed when it stops, so the results lie on the head's own disk.
  head_run_options: ["--volume /home/ubuntu/work:/srv/hpo", "--env HPO_CACHE=/srv/hpo/.cache"]

head_node_type: head
available_node_types:
  head:
    # No trial runs here: the cores and the memory are the driver's.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # An Ubuntu image of your region with Docker and, for GPUs, NVIDIA's container toolkit.
      ImageId: &machine-image AMI
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, Encrypted: true, DeleteOnTermination: false}
  cpu:
    min_workers: 0
    max_workers: 6
    resources: {}
    node_config: &worker
      InstanceType: c6i.4xlarge
      ImageId: *machine-image
      # A trial on a reclaimed machine is run again elsewhere.
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 100, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 2
    resources: {}
    node_config:
      <<: *worker
      InstanceType: g5.2xlarge

initialization_commands: ["mkdir -p /home/ubuntu/work"]
# There are no file_mounts: they copy whole folders, with any keys in them, to every node.
# Left out, these two would take Ray's defaults, which install packages over the image's.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
