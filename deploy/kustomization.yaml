# Run ./make-secrets HOST first, then: kubectl apply -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: remote-llm

resources:
  - kubernetes/namespace.yaml
  - kubernetes/gateway.yaml
  - kubernetes/api.yaml
  - kubernetes/admin.yaml
  - kubernetes/redis.yaml
  - kubernetes/nginx.yaml
  - kubernetes/network-policy.yaml

images:
  # Name the image in your registry here.
  - { name: remote-llm, newName: registry.example.com/remote-llm, newTag: 0.1.0 }

configMapGenerator:
  - { name: nginx, files: [nginx/nginx.conf, kubernetes/upstreams.conf] }
  - { name: redis, files: [redis/redis.conf] }

secretGenerator:
  - { name: settings, envs: [.env] }
  - { name: shared, envs: [secrets/shared.env] }
  - { name: gateway, envs: [secrets/gateway.env] }
  - { name: tls, type: kubernetes.io/tls, files: [secrets/tls/tls.crt, secrets/tls/tls.key] }
