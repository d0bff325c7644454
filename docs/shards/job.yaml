# Four shards of one run. The ConfigMap `herd` holds herd.toml, TARGET, START and KEY.
apiVersion: batch/v1
kind: Job
metadata:
  name: herd
spec:
  completionMode: Indexed
  # These two and SHARDS are the number of shards.
  completions: 4
  parallelism: 4
  # A shard that fails is not run again, since it would be late, and it does not stop the others.
  backoffLimitPerIndex: 0
  template:
    metadata:
      labels: { app: herd }
    spec:
      restartPolicy: Never
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: herd }
      containers:
        - name: shard
          image: registry.example.com/herdsim:0.3.0
          command: [sh, -c]
          args:
            - |
              shard=$((JOB_COMPLETION_INDEX + 1))
              exec herdsim run /herd/herd.toml --target "$TARGET" --threads 1 --shard-key "$KEY" \
                --shard "$shard/$SHARDS" --start-at "$START" --out "/results/shard-$shard"
          env:
            - { name: SHARDS, value: "4" }
            - name: TARGET
              valueFrom:
                configMapKeyRef: { name: herd, key: TARGET }
            - name: START
              valueFrom:
                configMapKeyRef: { name: herd, key: START }
            - name: KEY
              valueFrom:
                configMapKeyRef: { name: herd, key: KEY }
          # There is no CPU limit, because throttling stalls a shard and so makes it not valid.
          resources:
            requests: { cpu: "1", memory: 512Mi }
          volumeMounts:
            - { name: scenario, mountPath: /herd }
            - { name: results, mountPath: /results }
      volumes:
        - name: scenario
          configMap: { name: herd }
        - name: results
          persistentVolumeClaim: { claimName: herd-results }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: herd-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 1Gi }
---
# `kubectl cp` needs a running pod that has the volume.
apiVersion: v1
kind: Pod
metadata:
  name: herd-results
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: idle
      image: registry.example.com/herdsim:0.3.0
      command: [sleep, infinity]
      volumeMounts:
        - { name: results, mountPath: /results }
  volumes:
    - name: results
      persistentVolumeClaim: { claimName: herd-results }
