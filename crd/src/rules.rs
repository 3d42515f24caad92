//! What the API server refuses, and what it tells the user to change.
//!
//! The server checks a write only against the version it was made in, so v1alpha1 must refuse all that v1alpha2
//! does. It takes the rules of the fields it shares or carries from the finished v1alpha2 schema.

use serde_json::{Value, json};

use crate::conversion::RAW_SOURCE;
use crate::schema::field;

const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const NAME_LENGTH: u32 = 253;
const URL_LENGTH: u32 = 2048;

pub(crate) fn v1alpha2(root: &mut Value) {
    identity(root);
    let spec = field(root, "spec");
    require(spec, &["source"]);
    source(field(spec, "source"));

    let release_name = field(spec, "releaseName");
    object_name(release_name);
    rule(release_name, "size(self) <= 53", "Helm allows a release name of 53 characters at most");
    namespace(field(spec, "targetNamespace"));
    object_name(field(spec, "serviceAccountName"));
    duration(field(spec, "timeout"));
    text(
        field(spec, "kubeVersion"),
        128,
        "^v?[0-9]+([.][0-9]+|$)",
        "write a version such as 1.30.11 or v1.30.11+IKS",
    );
    field(spec, "maxHistory")["maximum"] = i32::MAX.into();

    let file = list(field(spec, "valueFiles"), 64);
    text(file, 1024, "^[^:]+$", "write a path inside the chart or its Git repository, not a URL");

    let values_from = list(field(spec, "valuesFrom"), 64);
    require(values_from, &["kind", "name"]);
    object_name(field(values_from, "name"));

    let dependency = list(field(spec, "dependsOn"), 64);
    require(dependency, &["name"]);
    object_name(field(dependency, "name"));
    namespace(field(dependency, "namespace"));

    let pointer = list(field(list(field(spec, "drift.ignore"), 64), "paths"), 64);
    pointer["maxLength"] = 512.into();
    rule(pointer, "self.startsWith('/')", "write a JSON pointer such as /spec/replicas");
}

pub(crate) fn v1alpha1(root: &mut Value) {
    identity(root);
    let spec = field(root, "spec");
    require(spec, &["repoURL"]);
    url(
        field(spec, "repoURL"),
        "^(https?|oci)://[^/]",
        "start the address with https://, http:// or oci://",
    );
    chart(field(spec, "chart"));
    let digest = "pin a digest with v1alpha2's spec.source.oci.digest";
    rule(field(spec, "targetRevision"), "!self.startsWith('sha256:')", digest);
    let raw = format!("!has(self.{RAW_SOURCE})");
    rule(field(spec, "extended"), &raw, "use v1alpha2 to set the source");
    rule(
        spec,
        "!(has(self.chart) && has(self.path))",
        "set chart for a chart repository or path for Git, not both",
    );
    rule(
        spec,
        "!(has(self.path) && self.repoURL.startsWith('oci://'))",
        "path is for Git: remove it, and name the chart in chart or at the end of repoURL",
    );
    rule(
        spec,
        "has(self.chart) || has(self.path) || self.repoURL.startsWith('oci://') \
         || (has(self.extended) && has(self.extended.source) && has(self.extended.source.git))",
        "set chart for a chart repository, or path for Git",
    );
}

/// The release that a resource stands for is fixed at its creation.
fn identity(root: &mut Value) {
    require(root, &["spec"]);
    let name =
        |of| format!("(has({of}.spec.releaseName) ? {of}.spec.releaseName : {of}.metadata.name)");
    rule(
        root,
        "has(self.spec.releaseName) || size(self.metadata.name) <= 53",
        "Helm allows a release name of 53 characters at most: shorten metadata.name or set spec.releaseName",
    );
    rule(
        root,
        &format!("{} == {}", name("self"), name("oldSelf")),
        "spec.releaseName cannot change: create another resource for the new name",
    );
    rule(
        field(root, "spec"),
        "has(self.targetNamespace) == has(oldSelf.targetNamespace) \
         && (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)",
        "targetNamespace cannot be added, changed or removed: create another resource for the new namespace",
    );
}

fn source(source: &mut Value) {
    rule(
        source,
        "[has(self.repository), has(self.oci), has(self.git)].exists_one(set, set)",
        "set exactly one of repository, oci and git",
    );
    duration(field(source, "interval"));
    require(field(source, "secretRef"), &["name"]);
    object_name(field(source, "secretRef.name"));

    let repository = field(source, "repository");
    require(repository, &["url", "chart"]);
    let hint = "start the address with https:// or http://; for an oci:// address use source.oci";
    url(field(repository, "url"), "^https?://[^/]", hint);
    chart(field(repository, "chart"));

    let oci = field(source, "oci");
    require(oci, &["url"]);
    url(field(oci, "url"), "^oci://[^/]", "start the address with oci://");
    chart(field(oci, "chart"));
    rule(
        field(oci, "version"),
        "!self.startsWith('sha256:')",
        "put a digest in digest, not in version",
    );
    text(
        field(oci, "digest"),
        128,
        "^sha256:[0-9a-f]{64}$",
        "write sha256: and 64 lower-case hexadecimal digits",
    );

    let git = field(source, "git");
    require(git, &["url"]);
    url(
        field(git, "url"),
        "^https?://[^/]",
        "start the address with https:// or http://; SSH is not supported",
    );
}

fn url(schema: &mut Value, pattern: &str, message: &str) {
    text(schema, URL_LENGTH, pattern, message);
    rule(
        schema,
        "!self.matches('^[a-z]+://[^/]*@')",
        "take the credentials out of the address, and name a Secret in v1alpha2's spec.source.secretRef",
    );
}

fn chart(schema: &mut Value) {
    text(schema, NAME_LENGTH, "^[^ /]", "write the chart's name");
}

fn duration(schema: &mut Value) {
    schema["maxLength"] = 32.into();
    rule(
        schema,
        "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >= duration('1s')",
        "write a duration of 1s or more in h, m and s, such as 90s or 1h30m",
    );
}

fn object_name(schema: &mut Value) {
    let pattern = format!("^{DNS_LABEL}([.]{DNS_LABEL})*$");
    text(schema, NAME_LENGTH, &pattern, "write a name of lower-case letters, digits, '-' and '.'");
}

fn namespace(schema: &mut Value) {
    text(
        schema,
        63,
        &format!("^{DNS_LABEL}$"),
        "write a namespace name of lower-case letters, digits and '-'",
    );
}

/// A rule rather than `pattern`, whose error would show the user only a regular expression.
fn text(schema: &mut Value, max_length: u32, pattern: &str, message: &str) {
    schema["maxLength"] = max_length.into();
    rule(schema, &format!("self.matches('{pattern}')"), message);
}

/// Bounds a list, as the server's estimate of a rule's cost demands, and returns the schema of its items.
fn list(schema: &mut Value, max_items: u32) -> &mut Value {
    schema["maxItems"] = max_items.into();
    &mut schema["items"]
}

fn require(schema: &mut Value, names: &[&str]) {
    schema["required"] = json!(names);
}

fn rule(schema: &mut Value, rule: &str, message: &str) {
    let rule = json!({"rule": rule, "message": message});
    match &mut schema["x-kubernetes-validations"] {
        Value::Array(rules) => rules.push(rule),
        none => *none = json!([rule]),
    }
}
