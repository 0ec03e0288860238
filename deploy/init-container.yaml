# Unpacks a bundle image into a volume for the next container. It needs no access to the API server.
# Put in your two images, and your own container in place of `consumer` (docs/job.md).
# The first image is the Containerfile's target `job`.
apiVersion: batch/v1
kind: Job
metadata:
  name: use-bundle
spec:
  backoffLimit: 1
  template:
    metadata:
      # A service mesh's sidecar never ends, so the Job would never complete.
      labels:
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: bundle
          emptyDir: {}
      initContainers:
        - name: unpack
          image: registry.example.com/bundle-unpacker:0.2.0-job
          args:
            - unpack
            - registry.example.com/demo-bundle:v1
            - --output-dir=/bundle
          volumeMounts:
            - {name: bundle, mountPath: /bundle}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        # Finds /bundle/manifests and /bundle/metadata. This one prints what is in them.
        - name: consumer
          image: registry.example.com/bundle-unpacker:0.2.0-job
          args: [unpack, /bundle, --encoding=plain, --output=json]
          volumeMounts:
            - {name: bundle, mountPath: /bundle, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
