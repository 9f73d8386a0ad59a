# serve deploy serve/cpu.yaml
# Every node needs RAYSYS_API_TOKEN in the environment of its `ray start`, and must see the paths below.
# A replica computes with one thread for each whole CPU that it asks for. These shares fit two cores, with room
# to grow and to roll out; on larger nodes give Expert 1, and Llm and Imputer 4 or more.
http_options:
  host: 127.0.0.1  # 0.0.0.0 behind a load balancer, which should add TLS
  port: 8000
logging_config:
  enable_access_log: false
applications:
  - name: raysys
    import_path: raysys.serving.app:build
    args:
      run: runs/demo  # to roll out a new model, change this and deploy again
      # imputer: imputers/table
      timeout: 30
    runtime_env:
      env_vars:
        RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD: "0"
        RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP: "0"
    # Delete the entry of a deployment that you do not use, and it gets no replica.
    deployments:
      - name: Api
        ray_actor_options: {num_cpus: 0.1}
        autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 64}
      - name: Expert
        ray_actor_options: {num_cpus: 0.2}
        autoscaling_config:
          {min_replicas: 1, max_replicas: 3, target_ongoing_requests: 4, upscale_delay_s: 5, downscale_delay_s: 30}
      - name: Llm
        ray_actor_options: {num_cpus: 0.3}
        autoscaling_config:
          {min_replicas: 1, max_replicas: 2, target_ongoing_requests: 4, upscale_delay_s: 5, downscale_delay_s: 30}
      - name: Imputer
        ray_actor_options: {num_cpus: 0.1}
        autoscaling_config:
          {min_replicas: 1, max_replicas: 2, target_ongoing_requests: 4, upscale_delay_s: 5, downscale_delay_s: 30}
