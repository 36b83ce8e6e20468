# Makes the gateway's ports HTTPS. It goes on top of gateway.yaml:
#
#   otelcol-gpu --config configs/gateway.yaml --config configs/overlays/gateway-tls.yaml
#
#   GATEWAY_CERT_FILE, GATEWAY_KEY_FILE  its certificate and key
#   GATEWAY_CLIENT_CA_FILE               if set, agents need a certificate from this CA as well as the token

receivers:
  otlp/devices: &tls
    protocols:
      http:
        tls:
          cert_file: ${env:GATEWAY_CERT_FILE}
          key_file: ${env:GATEWAY_KEY_FILE}
          client_ca_file: ${env:GATEWAY_CLIENT_CA_FILE:-}
          reload_interval: 1h
  otlp/verdicts: *tls
  otlp/applications: *tls
