# What gpu_quarantine needs beyond gateway-rbac.yaml for `kubernetes: {evict: true}`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: otelcol-gpu-gateway-eviction
rules:
  # It asks for the pods of nodes that are out, but RBAC cannot say so: this lets it read every pod's spec.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # A claim says whether its devices are GPUs. Remove this rule if nothing is allocated through DRA.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: otelcol-gpu-gateway-eviction
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: otelcol-gpu-gateway-eviction
subjects:
  - kind: ServiceAccount
    name: otelcol-gpu-gateway
    namespace: otelcol-gpu
