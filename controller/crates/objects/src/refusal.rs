//! What the API server's refusals mean.
//!
//! The server lists the fields that it refuses as [`Cause`]s. It has no code for an immutable field or for a missing
//! permission, so those two are told by its words.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::listing;

/// One entry of a refusal's `details.causes`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// The kind of fault, such as `FieldValueInvalid`.
    pub reason: String,
    /// The path of the field, such as `spec.selector`.
    pub field: String,
    /// What is wrong with it.
    pub message: String,
}

/// How the API server says that a field cannot change.
const IMMUTABLE: [&str; 9] = [
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change",
    "cannot be changed",
    "can't be changed",
    "may not be updated",
    "cannot be updated",
    "updates to ",
];

/// The most missing rules that a hint lists.
const LISTED_RULES: usize = 3;

/// The fields that a refused update may not change, such as `spec.selector`. `None` if it was refused for any other
/// reason as well, since deleting the object to create it again would then fail halfway.
pub fn immutable_fields(causes: &[Cause]) -> Option<String> {
    let mut fields = Vec::new();
    for Cause { field, message, .. } in causes {
        // Quoted values are the user's text, and the lines after the first are a diff of the object.
        let detail = without_quoted(message.lines().next().unwrap_or_default()).to_lowercase();
        let is_immutable =
            !field.is_empty() && IMMUTABLE.iter().any(|words| detail.contains(words));
        if is_immutable && !fields.contains(&field.as_str()) {
            fields.push(field.as_str());
        } else if !is_immutable && !detail.contains("not auto-generated") {
            return None;
        }
    }
    (!fields.is_empty()).then(|| fields.join(", "))
}

fn without_quoted(text: &str) -> String {
    let (mut kept, mut quoted, mut chars) = (String::new(), false, text.chars());
    while let Some(c) = chars.next() {
        match c {
            '"' => quoted = !quoted,
            '\\' if quoted => drop(chars.next()),
            _ if quoted => {}
            _ => kept.push(c),
        }
    }
    kept
}

/// The key of a Secret or ConfigMap whose value is not base64. The server says only that there is one.
pub fn undecodable_key<'a>(object: &'a serde_json::Value, message: &str) -> Option<&'a str> {
    if !message.contains("illegal base64") {
        return None;
    }
    let field = if object["kind"] == "ConfigMap" { "binaryData" } else { "data" };
    let mut data = crate::json::members(&object[field]);
    data.find(|(_, value)| crate::json::bytes(value).is_none()).map(|(key, _)| key.as_str())
}

/// What to grant so that a request that RBAC forbade goes through, such as `grant patch on deployments.apps in
/// namespace team-a`. `None` for other refusals, a quota's or a webhook's among them.
pub fn what_to_grant(message: &str) -> Option<String> {
    if let Some((subject, rules)) =
        message.split_once("attempting to grant RBAC permissions not currently held:")
    {
        return missing_rules(subject, rules);
    }
    let (before, rest) = message.split_once(" resource \"")?;
    let (_, verb) = before.rsplit_once(" cannot ")?;
    let (resource, rest) = rest.split_once("\" in API group \"")?;
    let (group, rest) = rest.split_once('"')?;
    let scope = match between(rest, " in the namespace \"", "\"") {
        Some(namespace) => format!("in namespace {namespace}"),
        None => "cluster-wide".into(),
    };
    Some(format!("grant {verb} on {} {scope}", qualified(resource, group)))
}

/// Nobody may hand out rights that they lack. Each line is like `{APIGroups:[""], Resources:["pods"], Verbs:["get"]}`.
fn missing_rules(subject: &str, lines: &str) -> Option<String> {
    let rule = |line: &str| {
        let list = |name: &str| {
            Some(between(line, &format!("{name}:["), "]")?.replace('"', "").replace(' ', ", "))
        };
        let target = list("NonResourceURLs")
            .or_else(|| Some(qualified(&list("Resources")?, &list("APIGroups")?)))?;
        Some(format!("{} on {target}", list("Verbs")?))
    };
    let mut seen = BTreeSet::new();
    let rules: Vec<String> =
        lines.lines().filter_map(rule).filter(|rule| seen.insert(rule.clone())).collect();
    if rules.is_empty() {
        return None;
    }
    let listed = listing::join(&rules, LISTED_RULES, "; ");
    let instead = if subject.contains("rolebindings.rbac.") { "bind" } else { "escalate" };
    Some(format!("grant what the role gives ({listed}), or {instead} on the role"))
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// A resource as kubectl spells it: `deployments.apps/scale`.
fn qualified(resource: &str, group: &str) -> String {
    match (group, resource.split_once('/')) {
        ("", _) => resource.into(),
        (_, Some((resource, subresource))) => format!("{resource}.{group}/{subresource}"),
        (_, None) => format!("{resource}.{group}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn immutable_fields_are_named() {
        let cases: [(&[(&str, &str)], _); 12] = [
            (
                &[(
                    "spec.selector",
                    r#"Invalid value: {"matchLabels":{"a":"c"}}: field is immutable"#,
                )],
                Some("spec.selector"),
            ),
            (
                &[(
                    "spec",
                    "Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden",
                )],
                Some("spec"),
            ),
            (
                &[(
                    "spec",
                    "Forbidden: pod updates may not change fields other than `a`\n@@ -7,7 +7,7 @@\n",
                )],
                Some("spec"),
            ),
            (
                &[("spec.clusterIPs[0]", r#"Invalid value: ["None"]: may not change once set"#)],
                Some("spec.clusterIPs[0]"),
            ),
            (
                &[("roleRef", r#"Invalid value: {"Name":"edit"}: cannot change roleRef"#)],
                Some("roleRef"),
            ),
            (&[("value", "Forbidden: may not be changed in an update.")], Some("value")),
            (
                &[
                    ("parameters", "Forbidden: updates to parameters are forbidden."),
                    ("provisioner", "Forbidden: updates to provisioner are forbidden."),
                ],
                Some("parameters, provisioner"),
            ),
            (
                &[
                    ("type", r#"Invalid value: "b": field is immutable"#),
                    ("data[tls.crt]", "Required value"),
                ],
                None,
            ),
            (&[("metadata.name", r#"Invalid value: "a \" immutable": must be lowercase"#)], None),
            (&[("spec.immutable", "Required value")], None),
            // An admission policy names no field, and a webhook gives no causes.
            (&[("", "ValidatingAdmissionPolicy 'p' denied request: tags are immutable")], None),
            (&[], None),
        ];
        for (causes, expected) in cases {
            let cause = |&(field, message): &(&str, &str)| Cause {
                field: field.into(),
                message: message.into(),
                ..Cause::default()
            };
            let causes: Vec<_> = causes.iter().map(cause).collect();
            assert_eq!(immutable_fields(&causes).as_deref(), expected, "{causes:?}");
        }
    }

    #[test]
    fn a_missing_right_is_named() {
        let cases = [
            (
                r#"deployments.apps "x" is forbidden: User "bob" cannot patch resource "deployments" in API group "apps" in the namespace "a""#,
                Some("grant patch on deployments.apps in namespace a"),
            ),
            (
                r#"nodes is forbidden: User "bob" cannot list resource "nodes" in API group "" at the cluster scope"#,
                Some("grant list on nodes cluster-wide"),
            ),
            (
                r#"roles.rbac.authorization.k8s.io "q" is forbidden: user "bob" (groups=["g"]) is attempting to grant RBAC permissions not currently held:
{APIGroups:[""], Resources:["pods/log"], Verbs:["get" "list"]}
{APIGroups:[""], Resources:["secrets"], ResourceNames:["a"], Verbs:["get"]}
{APIGroups:["apps"], Resources:["deployments/scale"], Verbs:["get"]}
{APIGroups:["apps"], Resources:["daemonsets"], Verbs:["get"]}"#,
                Some(
                    "grant what the role gives (get, list on pods/log; get on secrets; get on deployments.apps/scale and 1 more), or escalate on the role",
                ),
            ),
            (
                r#"rolebindings.rbac.authorization.k8s.io "q" is forbidden: user "bob" (groups=["g"]) is attempting to grant RBAC permissions not currently held:
{NonResourceURLs:["/metrics"], Verbs:["get"]}"#,
                Some("grant what the role gives (get on /metrics), or bind on the role"),
            ),
            (r#"pods "x" is forbidden: exceeded quota: q, requested: pods=1"#, None),
        ];
        for (message, expected) in cases {
            assert_eq!(what_to_grant(message).as_deref(), expected);
        }
    }
}
