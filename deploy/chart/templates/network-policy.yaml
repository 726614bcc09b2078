{{- /* Egress stays open: sandboxes' connections leave from workers' pods, under their own policies. */}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "space.name" . }}-api
  labels: {{- include "space.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "space.selector" . | nindent 6 }}
      app.kubernetes.io/component: api
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7878}]
      {{- with .Values.networkPolicy.clients }}
      from: {{ toJson (concat . $.Values.networkPolicy.monitors) }}
      {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "space.name" . }}-worker
  labels: {{- include "space.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "space.selector" . | nindent 6 }}
      app.kubernetes.io/component: worker
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7878}]
      from:
        - podSelector:
            matchLabels: {{- include "space.selector" . | nindent 14 }}
        {{- with .Values.networkPolicy.monitors }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
