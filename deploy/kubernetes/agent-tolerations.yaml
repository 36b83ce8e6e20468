# The agent must run on a node that is in quarantine, or that node is never heard to recover.
#
#   kubectl --namespace otelcol-gpu patch daemonset NAME --patch-file deploy/kubernetes/agent-tolerations.yaml
#
# A patch replaces the whole list, so add any other tolerations that the agent has.
spec:
  template:
    spec:
      tolerations:
        - {key: gpu-health, operator: Exists}
        - {key: nvidia.com/gpu, operator: Exists}
