//! Pure rules about Kubernetes objects.
