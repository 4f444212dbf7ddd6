apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: crawlmill
resources: [namespace.yaml, ray-cluster.yaml, crawlmill.yaml]
images:
  - name: crawlmill
    newName: registry.example.com/crawlmill
    newTag: 0.1.0
configMapGenerator:
  - name: service-config
    files: [service.yaml]
