# Unpacks one bundle image into the ConfigMap `bundle`, owned by the InstallPlan `install-demo`.
# Put in your two images and your plan's name, and apply it in the plan's namespace.
# The first image is the Containerfile's target `job`.
# docs/guide.md goes through that step by step, and docs/job.md is the reference.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bundle-unpacker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bundle-unpacker
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [bundle]
    verbs: [get, update]
  # RBAC cannot restrict `create` to a name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [operators.coreos.com]
    resources: [installplans]
    resourceNames: [install-demo]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bundle-unpacker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: bundle-unpacker
subjects:
  - kind: ServiceAccount
    name: bundle-unpacker
---
apiVersion: batch/v1
kind: Job
metadata:
  name: unpack
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 3600
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      # Another pod would fail in the same way. Exit code 75, the temporary one, is retried.
      - action: FailJob
        onExitCodes:
          operator: In
          values: [2, 3, 4, 5, 6]
  template:
    metadata:
      # A service mesh's sidecar never ends, so the Job would never complete.
      labels:
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      restartPolicy: Never
      serviceAccountName: bundle-unpacker
      automountServiceAccountToken: true
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: unpack
          image: registry.example.com/bundle-unpacker:0.2.0-job
          args:
            - unpack
            - registry.example.com/demo-bundle:v1
            - --install-plan=install-demo
            - --configmap=bundle
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
