# kubectl apply -f kubernetes/rayjob.yaml, with the KubeRay operator installed.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raysys-train
spec:
  entrypoint: python -m jobs.train s3://bucket/ml-25m --out s3://bucket/runs/ml-25m --preset gpu --set ray.workers=4
  backoffLimit: 2  # A new attempt resumes the run.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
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
