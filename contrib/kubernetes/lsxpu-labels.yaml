# Labels each node through Node Feature Discovery, which must be running. Build an image of any
# glibc distribution with the lsxpu binary in it, and name it below.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: lsxpu-labels
spec:
  selector:
    matchLabels: { app: lsxpu-labels }
  template:
    metadata:
      labels: { app: lsxpu-labels }
    spec:
      # For AMD or Intel GPUs, leave this out.
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      tolerations:
        - { operator: Exists, effect: NoSchedule }
      containers:
        - name: lsxpu
          image: YOUR-IMAGE-WITH-LSXPU
          # Only so does it get /dev/kmsg, which has the Xids and tells of a card that never started.
          securityContext: { privileged: true }
          command:
            - sh
            - -c
            - while true; do lsxpu export labels --output "$FEATURES/lsxpu"; sleep 60; done
          env:
            - { name: FEATURES, value: /features.d }
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
            - { name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility" }
          volumeMounts:
            - { name: features, mountPath: /features.d }
      volumes:
        - name: features
          hostPath:
            path: /etc/kubernetes/node-feature-discovery/features.d
            type: DirectoryOrCreate
