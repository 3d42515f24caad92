# kubectl apply --server-side -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd.yaml
  - operator.yaml
images:
  - name: hrr
    # The image that you built and pushed.
    newName: hrr
