# What gpu_quarantine asks of the API server. See docs/quarantine.md.
# A dry run needs only get and list on nodes and, with evict, the reading that gateway-eviction-rbac.yaml allows.
apiVersion: v1
kind: Namespace
metadata:
  name: otelcol-gpu
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: otelcol-gpu-gateway
  namespace: otelcol-gpu
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: otelcol-gpu-gateway
rules:
  # The taint and the annotation. RBAC cannot narrow a patch to those fields.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  # The condition.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: otelcol-gpu-gateway
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: otelcol-gpu-gateway
subjects:
  - kind: ServiceAccount
    name: otelcol-gpu-gateway
    namespace: otelcol-gpu
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: otelcol-gpu-gateway
  namespace: otelcol-gpu
rules:
  # RBAC cannot narrow create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [otelcol-gpu-quarantine]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: otelcol-gpu-gateway
  namespace: otelcol-gpu
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: otelcol-gpu-gateway
subjects:
  - kind: ServiceAccount
    name: otelcol-gpu-gateway
    namespace: otelcol-gpu
---
# The Events of a node are in the namespace default.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: otelcol-gpu-gateway
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: otelcol-gpu-gateway
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: otelcol-gpu-gateway
subjects:
  - kind: ServiceAccount
    name: otelcol-gpu-gateway
    namespace: otelcol-gpu
