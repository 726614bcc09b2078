apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "space.name" . }}
  labels: {{- include "space.labels" . | nindent 4 }}
data:
  config.toml: |
    {{- include "space.config" . | nindent 4 }}
