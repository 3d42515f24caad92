# Teaches Argo CD the health and the actions of a HelmRenderedRelease. This is a patch, not a whole ConfigMap:
#
#   kubectl patch configmap argocd-cm -n argocd --patch-file deploy/argocd/argocd-cm.yaml
#
# The scripts use only Lua's base library, and serve both API versions.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.hrr.dev_HelmRenderedRelease: |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function is(name, value)
      return conditions[name] ~= nil and conditions[name].status == value
    end
    local function because(health, condition)
      return {status = health, message = condition.reason .. ": " .. condition.message}
    end

    local ready = conditions.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for hrr to see this spec"}
    end
    if is("Stalled", "True") then
      -- Nothing is broken: a person has to decide.
      local waits = {AwaitingApproval = true, Overridden = true, Suspended = true}
      return because(waits[ready.reason] and "Suspended" or "Degraded", ready)
    end
    if is("Suspended", "True") then
      return because("Suspended", conditions.Suspended)
    end
    if ready.status ~= "True" then
      return because("Progressing", ready)
    end

    local message = ready.message
    if is("SourceAvailable", "False") then
      message = message .. "; its source is unavailable: " .. conditions.SourceAvailable.message
    end
    if is("Drifted", "True") then
      message = message .. "; it has drifted: " .. conditions.Drifted.message
    end
    return {status = "Healthy", message = message}

  # Argo CD patches whatever differs between the live object and the one returned. Lua cannot hold a null, so that patch
  # would delete every null in valuesObject. Each action therefore returns the other API version, where the field with
  # the values has another name and the server discards that part of the patch.
  #
  # `disabled` only greys out a menu entry, so each action makes its own check.
  resource.customizations.actions.hrr.dev_HelmRenderedRelease: |
    discovery.lua: |
      local status = obj.status or {}
      local suspended = obj.spec.suspend == true
      local waits = status.plan ~= nil and status.observedGeneration == obj.metadata.generation
      return {
        reconcile = {disabled = suspended},
        suspend = {disabled = suspended},
        resume = {disabled = not suspended},
        approve = {disabled = not waits},
      }
    definitions:
      - name: reconcile
        action.lua: |
          if obj.spec.suspend then error("it is suspended: resume it first", 0) end
          -- Every write changes resourceVersion, so no value comes twice.
          obj.metadata.annotations = obj.metadata.annotations or {}
          obj.metadata.annotations["hrr.dev/reconcile-at"] = "argocd-" .. obj.metadata.resourceVersion
          obj.apiVersion = obj.spec.valuesObject and "hrr.dev/v1alpha1" or "hrr.dev/v1alpha2"
          return obj
      - name: suspend
        action.lua: |
          if obj.spec.suspend then error("it is already suspended", 0) end
          obj.spec.suspend = true
          obj.apiVersion = obj.spec.valuesObject and "hrr.dev/v1alpha1" or "hrr.dev/v1alpha2"
          return obj
      - name: resume
        action.lua: |
          if not obj.spec.suspend then error("it is not suspended", 0) end
          -- False is in sync with Git whether Git says false or nothing.
          obj.spec.suspend = false
          obj.apiVersion = obj.spec.valuesObject and "hrr.dev/v1alpha1" or "hrr.dev/v1alpha2"
          return obj
      - name: approve
        action.lua: |
          local status = obj.status or {}
          if status.plan == nil or status.observedGeneration ~= obj.metadata.generation then
            error("no plan for this spec waits for approval", 0)
          end
          obj.metadata.annotations = obj.metadata.annotations or {}
          obj.metadata.annotations["hrr.dev/approved-plan"] = status.plan.digest
          obj.apiVersion = obj.spec.valuesObject and "hrr.dev/v1alpha1" or "hrr.dev/v1alpha2"
          return obj
