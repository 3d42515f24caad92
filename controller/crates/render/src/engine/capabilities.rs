//! `.Capabilities`, which notes what templates read of it so that a change in the cluster can be judged.

use std::cell::RefCell;
use std::rc::Rc;

use gotemplate::{Args, Element, List, ListType, Meter, Method, Object, Param, Result, Str, Value};

use crate::{Asked, Capabilities};

/// The cluster's facts, and the record of which were read.
#[derive(Clone, Debug)]
pub(super) struct Cluster(Rc<(Capabilities, RefCell<Asked>)>);

impl Cluster {
    pub fn new(capabilities: Capabilities) -> Self {
        Self(Rc::new((capabilities, RefCell::default())))
    }

    pub fn to_value(&self) -> Value {
        let apis = List::lazy(&VERSION_SET, Rc::new(ApiVersions(self.clone())));
        Value::object(Root { cluster: self.clone(), apis })
    }

    pub fn asked(&self) -> Asked {
        self.0.1.take()
    }

    fn kube_version(&self) -> &crate::KubeVersion {
        self.0.1.borrow_mut().kube_version = true;
        self.0.0.kube_version()
    }
}

#[derive(Debug)]
struct Root {
    cluster: Cluster,
    apis: List,
}

impl Root {
    fn kube_version(&self, in_place: bool) -> Value {
        Value::object(KubeVersion { cluster: self.cluster.clone(), in_place })
    }
}

impl Object for Root {
    fn type_name(&self) -> &'static str {
        "*common.Capabilities"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("KubeVersion", self.kube_version(false)),
            ("APIVersions", self.apis.clone().into()),
            ("HelmVersion", Value::object(HelmVersion { json_names: false })),
        ]
    }

    fn field(&self, name: &str) -> Option<Value> {
        match name {
            "KubeVersion" => Some(self.kube_version(true)),
            "APIVersions" => Some(self.apis.clone().into()),
            "HelmVersion" => Some(Value::object(HelmVersion { json_names: false })),
            _ => None,
        }
    }

    fn methods(&self) -> &'static [Method] {
        const { &[Method::new("Copy", &[], |capabilities, _, _| Ok(capabilities.clone()))] }
    }
}

/// `.Capabilities.KubeVersion`. In Go its methods belong to the pointer type, so it has them only while `in_place`, and
/// loses them when it is copied into an argument.
#[derive(Debug)]
struct KubeVersion {
    cluster: Cluster,
    in_place: bool,
}

impl Object for KubeVersion {
    fn type_name(&self) -> &'static str {
        "common.KubeVersion"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let crate::KubeVersion { version, normalized, major, minor } = self.cluster.kube_version();
        let fields = [
            ("Version", version),
            ("normalizedVersion", normalized),
            ("Major", major),
            ("Minor", minor),
        ];
        fields.into_iter().map(|(name, text)| (name, text.as_str().into())).collect()
    }

    fn methods(&self) -> &'static [Method] {
        const METHODS: &[Method] = &[
            Method::new("GitVersion", &[], |version, _, _| {
                Ok(version
                    .downcast::<KubeVersion>()
                    .and_then(|version| version.field("Version"))
                    .unwrap_or_default())
            }),
            Method::new("String", &[], |version, _, _| {
                Ok(version
                    .downcast::<KubeVersion>()
                    .and_then(Object::string)
                    .unwrap_or_default()
                    .into())
            }),
        ];
        if self.in_place { METHODS } else { &[] }
    }

    fn string(&self) -> Option<Str> {
        let crate::KubeVersion { version, normalized, .. } = self.cluster.kube_version();
        self.in_place
            .then(|| if normalized.is_empty() { version } else { normalized }.as_str().into())
    }

    fn copied(&self) -> Option<Value> {
        self.in_place
            .then(|| Value::object(Self { cluster: self.cluster.clone(), in_place: false }))
    }
}

static VERSION_SET: ListType = ListType {
    name: "common.VersionSet",
    element: Element::String,
    methods: &[Method::new("Has", &[Param::String], has)],
};

/// The source of the `APIVersions` list, asked for its items only when something other than `Has` reads them.
#[derive(Debug)]
struct ApiVersions(Cluster);

impl Object for ApiVersions {
    fn type_name(&self) -> &'static str {
        VERSION_SET.name
    }

    fn underlying(&self) -> Option<Value> {
        let (capabilities, asked) = &*self.0.0;
        asked.borrow_mut().all_apis = true;
        Some(List::strings(capabilities.api_versions()).into())
    }
}

fn has(apis: &Value, args: Args<'_>, meter: &Meter) -> Result<Value> {
    let (Some(apis), api) = (apis.as_list(), args.str(0)) else { return Ok(false.into()) };
    // A function such as `slice` may have made a list of this type from a part of the whole.
    let Some(ApiVersions(Cluster(cluster))) = apis.source() else {
        meter.work(apis.len() / 4)?;
        return Ok(apis.iter().any(|item| item.as_str() == Some(api)).into());
    };
    let (api, mut asked) = (api.to_text(), cluster.1.borrow_mut());
    if let Some(answer) = asked.apis.get(&*api) {
        return Ok((*answer).into());
    }
    meter.hold(api.len() + 64)?;
    let answer = cluster.0.has(&api);
    asked.apis.insert(api.into_owned(), answer);
    Ok(answer.into())
}

/// The Helm release whose behaviour this crate has.
#[derive(Debug)]
struct HelmVersion {
    json_names: bool,
}

impl Object for HelmVersion {
    fn type_name(&self) -> &'static str {
        "version.BuildInfo"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let fields = [
            ("Version", "version", "v4.2.0"),
            ("GitCommit", "git_commit", "06468084e85c244c712834933d25ea232a4c2093"),
            ("GitTreeState", "git_tree_state", "clean"),
            ("GoVersion", "go_version", "go1.26.3"),
            ("KubeClientVersion", "kube_client_version", "v1.36"),
        ];
        fields
            .into_iter()
            .map(|(go, json, text)| (if self.json_names { json } else { go }, text.into()))
            .collect()
    }

    fn marshal(&self) -> Option<Value> {
        (!self.json_names).then(|| Value::object(Self { json_names: true }))
    }
}
