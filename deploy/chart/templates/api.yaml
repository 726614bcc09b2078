apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "space.name" . }}-api
  labels: {{- include "space.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.api.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "space.selector" . | nindent 6 }}
      app.kubernetes.io/component: api
  template:
    {{- include "space.pod" (list . "api") | nindent 4 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "space.selector" . | nindent 14 }}
              app.kubernetes.io/component: api
      containers:
        - {{ include "space.container" (list . "api") | indent 10 | trim }}
          args: [serve, --role, api, --config, /etc/space/config/config.toml]
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/space/config, readOnly: true}
            - {name: secrets, mountPath: /etc/space/secrets, readOnly: true}
            {{- if .Values.secrets.tls }}
            - {name: tls, mountPath: /etc/space/tls, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ include "space.name" . }}}
        - name: secrets
          secret:
            secretName: {{ quote .Values.secrets.cluster }}
            defaultMode: 0440
            # None of the keys that open snapshots and secrets.
            items:
              - {key: signing-key, path: signing-key}
              - {key: cluster-root.pem, path: cluster-root.pem}
              - {key: tls-root.key, path: tls-root.key}
        {{- with .Values.secrets.tls }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "space.name" . }}
  labels: {{- include "space.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "space.selector" . | nindent 4 }}
    app.kubernetes.io/component: api
  ports:
    - {name: api, port: {{ .Values.service.port }}, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "space.name" . }}-api
  labels: {{- include "space.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.api.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "space.selector" . | nindent 6 }}
      app.kubernetes.io/component: api
