# Nothing is reachable unless a policy below says so, and only gateways and the admin may leave
# the namespace.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{ podSelector: {} }]
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nginx
spec:
  podSelector:
    matchLabels: { app: nginx }
  ingress:
    - ports: [{ port: 8443 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: services
spec:
  podSelector:
    matchExpressions: [{ key: app, operator: In, values: [gateway, api, admin] }]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{ key: app, operator: In, values: [nginx, gateway, api] }]
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: { app: redis }
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{ key: app, operator: In, values: [gateway, api, admin] }]
---
# The broker decides where commands may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: outbound
spec:
  podSelector:
    matchExpressions: [{ key: app, operator: In, values: [gateway, admin] }]
  policyTypes: [Egress]
  egress: [{}]
