apiVersion: apps/v1
kind: Deployment
metadata:
  name: crawlmill
spec:
  replicas: 1
  strategy: {type: Recreate}  # two would contend for one run folder
  selector:
    matchLabels: {app.kubernetes.io/name: crawlmill}
  template:
    metadata:
      labels: {app.kubernetes.io/name: crawlmill}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: crawlmill
          image: crawlmill
          command: [with-raylet, crawlmill, serve, /etc/crawlmill/service.yaml]
          ports:
            - {name: dashboard, containerPort: 8787}
          env:
            - {name: RAY_ADDRESS, value: "ray-head-svc:6379"}  # KubeRay names it after the RayCluster
            - {name: RAY_AUTH_MODE, value: token}
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: ray-token, key: token}
          envFrom:
            - secretRef: {name: storage}
            - secretRef: {name: service}
          resources:
            requests: {cpu: "2", memory: 8Gi, ephemeral-storage: 8Gi}
            limits: {memory: 8Gi}
          readinessProbe:
            tcpSocket: {port: dashboard}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/crawlmill, readOnly: true}
            - {name: models, mountPath: /models}
            - {name: scratch, mountPath: /scratch}
            - {name: object-store, mountPath: /dev/shm}
      volumes:
        - {name: config, configMap: {name: service-config}}
        - {name: models, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - {name: object-store, emptyDir: {medium: Memory, sizeLimit: 512Mi}}
---
apiVersion: v1
kind: Service
metadata:
  name: crawlmill
spec:
  selector: {app.kubernetes.io/name: crawlmill}
  ports:
    - {name: dashboard, port: 8787, targetPort: dashboard}
