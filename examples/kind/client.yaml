# A pod with redis-cli, and the password of the deployment `shop`:
#   kubectl exec -it client -- redis-cli -c -h shop
apiVersion: v1
kind: Pod
metadata:
  name: client
spec:
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: client
      image: redis:8
      command: [sleep, infinity]
      env:
        - name: REDISCLI_AUTH
          valueFrom: {secretKeyRef: {name: shop-auth, key: password}}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
