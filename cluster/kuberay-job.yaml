# One experiment on a cluster of its own, for KubeRay 1.6 or newer. Replace REGISTRY, and fill
# the volume of kuberay-volume.yaml first; see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: hpo
spec:
  entrypoint: >-
    hpo run /srv/hpo/experiment/experiment.yaml --out /srv/hpo/results --address auto --wait-for-nodes
  # Each retry gets a new cluster, and continues from the results on the volume.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    # The operator makes a token, keeps it in a Secret and gives it to every Ray container.
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      # No trial runs here: the cores and the memory are the driver's.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: &user {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: head
              image: &image REGISTRY/swarm-hpo:0.1.0
              env:
                - {name: HPO_CACHE, value: /srv/hpo/.cache}
              # PGPASSWORD and MLFLOW_TRACKING_*, if you use servers.
              envFrom:
                - secretRef: {name: hpo-servers, optional: true}
              resources:
                limits: {cpu: "2", memory: 8Gi}
                requests: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: work, mountPath: /srv/hpo}
          volumes:
            - name: work
              persistentVolumeClaim: {claimName: hpo-work}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 8Gi}
                  requests: {cpu: "4", memory: 8Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        # Raise it if the cluster has GPUs.
        maxReplicas: 0
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
