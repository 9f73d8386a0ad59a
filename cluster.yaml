# An autoscaling cluster on AWS: ray up cluster.yaml, from this folder. docs/cluster.md says what to create first.
cluster_name: raysys
auth_mode: token
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # A spot instance cannot be stopped.
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It runs each job's driver, which reads the log. With no CPUs to offer, it gets no model work.
    resources: {CPU: 0}
    node_config: &node
      InstanceType: m7i.2xlarge
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: raysys-head}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config: &worker
      <<: *node
      InstanceType: m7i.4xlarge
      IamInstanceProfile: {Name: raysys-worker}
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *worker
      InstanceType: g6e.2xlarge  # one L40S of 48 GB

file_mounts:
  ~/raysys/pyproject.toml: pyproject.toml
  ~/raysys/constraints.txt: constraints.txt
  ~/raysys/README.md: README.md
  ~/raysys/raysys: raysys
  ~/raysys/monitoring: monitoring

# These replace Ray's defaults, which install a nightly build and open the dashboard to the network.
setup_commands:
  - test -x ~/uv/bin/uv || python3 -m pip install --quiet --target ~/uv uv==0.14.1
  - ~/uv/bin/uv venv --allow-existing --python 3.14 ~/venv
  - ~/uv/bin/uv pip install --compile-bytecode --python ~/venv --constraints ~/raysys/constraints.txt ~/raysys
  - grep -q venv/bin ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH' >> ~/.bashrc
head_setup_commands:
  - ~/uv/bin/uv pip install --python ~/venv boto3==1.45.14
worker_setup_commands: []

# To serve, put RAYSYS_API_TOKEN=... into a file, and mount it above as ~/raysys.env.
head_start_ray_commands:
  - ray stop
  - >-
    set -a; test ! -f ~/raysys.env || . ~/raysys.env; ulimit -n 65536;
    ray start --head --port=6379 --object-manager-port=8076 --num-cpus=0 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - >-
    set -a; test ! -f ~/raysys.env || . ~/raysys.env; ulimit -n 65536;
    ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
