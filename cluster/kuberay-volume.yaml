# The volume for the experiment and its results, and a pod for copying them in and out.
# `kubectl delete -f` on this file deletes the results. Delete the pod by its name.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hpo-work
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: hpo-files
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
  containers:
    - name: files
      image: busybox:1.37
      command: [sleep, infinity]
      volumeMounts:
        - {name: work, mountPath: /srv/hpo}
  volumes:
    - name: work
      persistentVolumeClaim: {claimName: hpo-work}
