# serve deploy serve/gpu.yaml
# Every node needs RAYSYS_API_TOKEN in the environment of its `ray start`, and must see the paths below.
# The `gpu` preset's model and its line cache take about 12 GiB, so two fit a GPU of 32 GiB or more. On a smaller
# one give Llm a whole GPU. A rollout needs room for the old and the new replicas together.
http_options:
  host: 127.0.0.1  # 0.0.0.0 behind a load balancer, which should add TLS
  port: 8000
logging_config:
  enable_access_log: false
applications:
  - name: raysys
    import_path: raysys.serving.app:build
    args:
      run: /mnt/raysys/runs/latest  # to roll out a new model, change this and deploy again
      # imputer: /mnt/raysys/imputers/table
      timeout: 30
    runtime_env:
      env_vars:
        RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD: "0"
        RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP: "0"
    # Delete the entry of a deployment that you do not use, and it gets no replica.
    deployments:
      - name: Api
        ray_actor_options: {num_cpus: 1}
        autoscaling_config: {min_replicas: 2, max_replicas: 8, target_ongoing_requests: 64}
      - name: Expert
        ray_actor_options: {num_cpus: 1}
        autoscaling_config:
          {min_replicas: 2, max_replicas: 16, target_ongoing_requests: 4, upscale_delay_s: 5, downscale_delay_s: 300}
      - name: Llm
        ray_actor_options: {num_cpus: 1, num_gpus: 0.5}
        max_ongoing_requests: 32
        max_queued_requests: 96
        autoscaling_config:
          {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 8, upscale_delay_s: 10, downscale_delay_s: 600}
      - name: Imputer
        ray_actor_options: {num_cpus: 1, num_gpus: 0.25}
        autoscaling_config:
          {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 8, upscale_delay_s: 10, downscale_delay_s: 600}
