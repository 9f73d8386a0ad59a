# kubectl create secret generic raysys --from-literal=token=...
# kubectl apply -f kubernetes/rayservice.yaml, with the KubeRay operator installed.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: raysys
spec:
  # serve/gpu.yaml explains these, and has more.
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: raysys
        import_path: raysys.serving.app:build
        args: {run: "s3://bucket/runs/ml-25m"}
        deployments:
          - name: Api
            ray_actor_options: {num_cpus: 1}
            autoscaling_config: {min_replicas: 2, max_replicas: 8, target_ongoing_requests: 64}
          - name: Expert
            ray_actor_options: {num_cpus: 1}
            autoscaling_config: {min_replicas: 2, max_replicas: 16, target_ongoing_requests: 4}
          - name: Llm
            ray_actor_options: {num_cpus: 1, num_gpus: 0.5}
            autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 4}
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          serviceAccountName: raysys  # It needs the bucket, and the autoscaler's rights over pods.
          containers:
            - &ray
              name: ray
              image: raysys:0.1.0  # Build the Dockerfile, push it, and name it here.
              env:
                - name: RAYSYS_API_TOKEN
                  valueFrom:
                    secretKeyRef: {name: raysys, key: token}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: metrics, containerPort: 8080}
                - {name: serve, containerPort: 8000}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: raysys
            containers:
              - <<: *ray
                resources:
                  limits: {cpu: "8", memory: 32Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: raysys
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - <<: *ray
                resources:
                  limits: {cpu: "4", memory: 48Gi, nvidia.com/gpu: "1"}
