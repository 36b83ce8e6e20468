# Sends everything through a gateway, and verdicts on a queue of their own. It goes
# on top of agent.yaml, before or after the overlays for applications:
#
#   otelcol-gpu --config configs/agent.yaml --config configs/overlays/to-gateway.yaml
#
#   GATEWAY_URL                      its scheme and host, with no port or slash, such as https://gateway.example.com
#   GATEWAY_TOKEN                    the secret that it was given
#   GATEWAY_CA_FILE                  its CA, if the system does not know that
#   AGENT_CERT_FILE, AGENT_KEY_FILE  the agent's certificate and key, if the gateway asks for one

processors:
  filter/verdicts:
    metric_conditions:
      - not IsMatch(metric.name, "^(hw[.]status|(gpu|rdma)[.]status[.]since|gpu[.]node[.]boot_time)$")
    log_conditions:
      - log.event_name != "gpu.status.change" and log.event_name != "rdma.status.change"

exporters:
  otlp_http:
    endpoint: ${env:GATEWAY_URL}:4320
    headers: &headers
      Authorization: Bearer ${env:GATEWAY_TOKEN}
    tls: &tls
      ca_file: ${env:GATEWAY_CA_FILE:-}
      cert_file: ${env:AGENT_CERT_FILE:-}
      key_file: ${env:AGENT_KEY_FILE:-}
      reload_interval: 1h
  # An old verdict is of no use, and the next collection repeats it. So this queue is
  # in memory, and gives up soon enough that it never fills and refuses the backend's data.
  otlp_http/verdicts:
    endpoint: ${env:GATEWAY_URL}:4321
    headers: *headers
    tls: *tls
    timeout: 4s
    # With a new connection, a retry can reach another gateway behind the same address.
    keepalive: {enabled: false}
    retry_on_failure: {initial_interval: 50ms, max_interval: 1s, max_elapsed_time: 15s}
  # Applications have a port of the gateway that does not lead to gpu_quarantine.
  # These endpoints win over the backend's, which their overlays set.
  otlp_http/applications:
    endpoint: ${env:GATEWAY_URL}:4322
    metrics_endpoint: ${env:GATEWAY_URL}:4322/v1/metrics
    logs_endpoint: ${env:GATEWAY_URL}:4322/v1/logs
    traces_endpoint: ${env:GATEWAY_URL}:4322/v1/traces
    headers: *headers
    tls: *tls

service:
  pipelines:
    # No memory limiter: applications could make it refuse verdicts.
    metrics/verdicts:
      receivers: [dcgm, rdma]
      processors: [gpu_job, filter/verdicts]
      exporters: [otlp_http/verdicts]
    logs/verdicts:
      receivers: [dcgm, rdma]
      processors: [gpu_job, filter/verdicts]
      exporters: [otlp_http/verdicts]
