# One shard for each pod of an Indexed Job. Bring an image that has `sim`, and a ReadWriteMany
# claim named `sim` that holds the scenario. Once the Job is complete, run
# `sim merge /study/shard-*.json` wherever that claim is mounted.
apiVersion: batch/v1
kind: Job
metadata:
  name: sim
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: sim
          image: registry.example.com/sim:0.1.0
          workingDir: /study
          command: [sim]
          args:
            - run
            - scenario.toml
            - --seeds=10000
            - --jobs=4
            - --shard=$(SHARD)/8
            - --out=shard-$(SHARD).json
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            requests:
              cpu: "4"
          volumeMounts:
            - name: study
              mountPath: /study
      volumes:
        - name: study
          persistentVolumeClaim:
            claimName: sim
