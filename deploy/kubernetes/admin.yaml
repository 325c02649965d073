apiVersion: apps/v1
kind: Deployment
metadata:
  name: admin
spec:
  selector:
    matchLabels: { app: admin }
  template:
    metadata:
      labels: { app: admin }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8081" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: admin
          image: remote-llm
          args: [--services, admin]
          envFrom:
            - secretRef: { name: shared }
          env:
            - { name: REDIS_PASSWORD, valueFrom: { secretKeyRef: { name: settings, key: REDIS_PASSWORD } } }
            - { name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379" }
            - { name: ADMIN_TOKEN, valueFrom: { secretKeyRef: { name: settings, key: ADMIN_TOKEN } } }
            - { name: PUBLIC_URL, valueFrom: { secretKeyRef: { name: settings, key: PUBLIC_URL } } }
            - { name: BEHIND_PROXY, value: "on" }
          ports:
            - { name: http, containerPort: 8081 }
          readinessProbe: { httpGet: { path: /health, port: http } }
          livenessProbe: { httpGet: { path: /health, port: http } }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
---
apiVersion: v1
kind: Service
metadata:
  name: admin
spec:
  selector: { app: admin }
  ports:
    - { name: http, port: 8081 }
