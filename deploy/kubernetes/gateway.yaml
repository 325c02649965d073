apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app: gateway }
  template:
    metadata:
      labels: { app: gateway }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        # Delegates the container's own cgroup to it. For containerd, see docs/deployment.md.
        io.kubernetes.cri-o.cgroup2-mount-hierarchy-rw: "true"
    spec:
      # An unmasked /proc is allowed only in a pod with its own user namespace.
      hostUsers: false
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before SIGTERM, DRAIN_TIME, and time to interrupt and save what is left.
      terminationGracePeriodSeconds: 95
      securityContext: { runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: gateway }
      containers:
        - name: gateway
          image: remote-llm
          args: [--services, gateway]
          envFrom:
            - secretRef: { name: shared }
            - secretRef: { name: gateway }
          env:
            - { name: REDIS_PASSWORD, valueFrom: { secretKeyRef: { name: settings, key: REDIS_PASSWORD } } }
            - { name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379" }
            # A pod's disk goes with it, so no pod starts without this.
            - { name: OBJECT_STORE_URL, valueFrom: { secretKeyRef: { name: gateway, key: OBJECT_STORE_URL } } }
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: NODE_URL, value: "http://$(POD_IP):8080" }
            - { name: PUBLIC_URL, valueFrom: { secretKeyRef: { name: settings, key: PUBLIC_URL } } }
            - { name: BEHIND_PROXY, value: "on" }
            - { name: CGROUP_DELEGATED, value: "on" }
          ports:
            - { name: http, containerPort: 8080 }
          startupProbe: { httpGet: { path: /health, port: http }, periodSeconds: 2, failureThreshold: 150 }
          readinessProbe: { httpGet: { path: /health, port: http }, periodSeconds: 2 }
          livenessProbe: { httpGet: { path: /health, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          lifecycle:
            preStop: { sleep: { seconds: 5 } }
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { memory: 32Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
            # The sandbox makes a user namespace and mounts in it, which the defaults forbid.
            procMount: Unmasked
            seccompProfile: { type: Localhost, localhostProfile: remote-llm.json }
            appArmorProfile: { type: Unconfined }
          volumeMounts:
            - { name: data, mountPath: /var/lib/remote-llm }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: data
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources:
                  requests: { storage: 200Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: { app: gateway }
  ports:
    - { name: http, port: 8080 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: gateway }
