# docs/reference/cluster.md has the set-up. `bucket` is the only value without a default.

image:
  repository: localhost/space # scripts/image builds it.
  tag: "" # The chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

# s3://NAME or s3://NAME/PREFIX.
bucket: ""
# With no password: this goes into a ConfigMap. If it is empty, the PG* variables say.
databaseUrl: ""

# Secrets that you make. The chart neither makes nor deletes one.
secrets:
  cluster: space-cluster # The files of `space cluster init`.
  stores: space-stores # Variables: PGPASSWORD, AWS_ACCESS_KEY_ID and so on. It may be "".
  tls: "" # A kubernetes.io/tls Secret. With one, the API refuses plain HTTP.

# Warm VMs on each worker.
pools:
  base: 4 # Of `base`, always ready.
  memoryMiB: null # For those that demand adds to any pool. A quarter of config.limits.memory_mib.

# Any other setting of docs/reference/configuration.md, as YAML. For example:
#   limits: {memory_mib: 196608}
#   e2b: {domain: sandboxes.example.com}
#   metrics: {token_file: /etc/metrics/token} # Without it, /metrics is closed.
config:
  egress:
    # Ranges that look public and are yours, such as pods' or a peered network's. No sandbox reaches them.
    extra_private: []

# Adds the cluster's Service ranges to that list, on Kubernetes 1.33 or newer. Helm must be allowed to
# list ServiceCIDRs.
closeServiceRanges: true

# For both roles, such as AWS_REGION, or a CA's file. Workers read files without root: use mode 0644.
env: []
volumes: []
volumeMounts: []

serviceAccount:
  annotations: {} # Such as the role for S3, on a cloud that gives pods a web identity.

service:
  type: ClusterIP
  port: 7878 # URLs that the API gives out have it, unless config.e2b.port is set.
  annotations: {}

api:
  replicas: 2
  maxUnavailable: 1 # The disruption budget.
  terminationGracePeriodSeconds: 40 # More than cluster.stop_delay plus cluster.stop_grace.
  resources:
    requests: {cpu: 500m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  priorityClassName: ""

worker:
  # Workers are privileged, so only nodes that you have labelled get one.
  nodeSelector:
    space/worker: "true"
  tolerations: []
  # Tells Cluster Autoscaler and Karpenter to keep each worker's node, which would look empty to them.
  # It needs a ClusterRole.
  keepNodes: true
  # Each release has a folder under it. Put it on a local btrfs or XFS disk.
  hostPath: /var/lib/space
  maxUnavailable: 1 # In an upgrade. The others must have room for these workers' sandboxes.
  terminationGracePeriodSeconds: 630 # More than cluster.drain_timeout.
  # VMs are outside the pod's cgroup. Request config.limits.memory_mib to keep other pods off it.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  podAnnotations: {}
  priorityClassName: ""

networkPolicy:
  enabled: true
  clients: [] # Peers that may reach the API, as in a NetworkPolicy's `from`. Empty: anyone.
  monitors: [] # Peers that may reach workers too, for /metrics.
