# The probes are our own: KubeRay's ask Ray's HTTP agent, which only `ray[default]` has.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
spec:
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      include-dashboard: "false"
      object-store-memory: "268435456"
    template:
      spec:
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext: &pod-security
          runAsNonRoot: true
          fsGroup: 10001
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: crawlmill
            ports:
              - {name: gcs-server, containerPort: 6379}
            env:
              - &auth-mode {name: RAY_AUTH_MODE, value: token}
              - &auth-token  # not by envFrom, which KubeRay leaves out of the container that waits for the head
                name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: ray-token, key: token}
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {memory: 8Gi}
            readinessProbe:
              tcpSocket: {port: 6379}
            livenessProbe:
              tcpSocket: {port: 6379}
              initialDelaySeconds: 120
              failureThreshold: 12
            securityContext: &container-security
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
  workerGroupSpecs:
    - groupName: curation
      replicas: 4
      minReplicas: 0
      maxReplicas: 1000
      rayStartParams:
        num-cpus: "8"
        node-manager-port: "6380"
        object-store-memory: "268435456"
      template:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          containers:
            - name: ray
              image: crawlmill
              env:
                - *auth-mode
                - *auth-token
                - {name: OMP_NUM_THREADS, value: "1"}  # every core already has a task
                - {name: OPENBLAS_NUM_THREADS, value: "1"}
                - {name: RAYON_NUM_THREADS, value: "1"}
              envFrom:
                - secretRef: {name: storage}
              resources:  # 2 GB of memory and 4 GB of scratch for each of num-cpus
                requests: {cpu: "8", memory: 16Gi, ephemeral-storage: 32Gi}
                limits: {memory: 16Gi}
              readinessProbe:
                tcpSocket: {port: 6380}
              livenessProbe:
                tcpSocket: {port: 6380}
                initialDelaySeconds: 120
                failureThreshold: 12
              securityContext: *container-security
              volumeMounts:
                - {name: scratch, mountPath: /scratch}
          volumes:
            - {name: scratch, emptyDir: {}}
