# No process calls Kubernetes' API, so it has no role and no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "space.name" . }}
  labels: {{- include "space.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
