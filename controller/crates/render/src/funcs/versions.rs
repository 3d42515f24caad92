//! `semver`, `semverCompare` and the methods of a version.

use gotemplate::Param::{Named, String as Text};
use gotemplate::{Error, Function, Method, Object, Result, Str, Value};

use crate::semver::{Range, Version};

const POINTER: &str = "*semver.Version";

pub static FUNCTIONS: &[Function] = &[
    Function::new("semverCompare", &[Text, Text], |_, args| {
        let range = Range::parse(&args.str(0).to_text()).map_err(Error::new)?;
        Ok(range.matches(&parse(&args.str(1).to_text())?).into())
    }),
    Function::new("semver", &[Text], |_, args| {
        Ok(Value::object(VersionValue {
            version: parse(&args.str(0).to_text())?,
            type_name: POINTER,
        }))
    }),
];

/// `semver` gives a pointer, and the methods that derive a version give a struct, which has fewer methods.
#[derive(Debug)]
struct VersionValue {
    version: Version,
    type_name: &'static str,
}

const POINTER_ONLY: usize = 7;
static METHODS: &[Method] = &[
    Method::new("Original", &[], |this, _, _| Ok(version(this)?.original().into())),
    Method::new("Compare", &[Named(POINTER)], |this, args, _| {
        Ok(Value::Int(version(this)?.cmp(version(args.any(0))?) as i64))
    }),
    Method::new("Equal", &[Named(POINTER)], |this, args, _| {
        Ok((version(args.any(0)).ok() == Some(version(this)?)).into())
    }),
    Method::new("LessThan", &[Named(POINTER)], |this, args, _| {
        Ok((version(this)? < version(args.any(0))?).into())
    }),
    Method::new("LessThanEqual", &[Named(POINTER)], |this, args, _| {
        Ok((version(this)? <= version(args.any(0))?).into())
    }),
    Method::new("GreaterThan", &[Named(POINTER)], |this, args, _| {
        Ok((version(this)? > version(args.any(0))?).into())
    }),
    Method::new("GreaterThanEqual", &[Named(POINTER)], |this, args, _| {
        Ok((version(this)? >= version(args.any(0))?).into())
    }),
    Method::new("String", &[], |this, _, _| Ok(version(this)?.to_string().into())),
    Method::new("Value", &[], |this, _, _| Ok(version(this)?.to_string().into())),
    Method::new("Major", &[], |this, _, _| Ok(Value::Uint64(version(this)?.major()))),
    Method::new("Minor", &[], |this, _, _| Ok(Value::Uint64(version(this)?.minor()))),
    Method::new("Patch", &[], |this, _, _| Ok(Value::Uint64(version(this)?.patch()))),
    Method::new("Prerelease", &[], |this, _, _| Ok(version(this)?.prerelease().into())),
    Method::new("Metadata", &[], |this, _, _| Ok(version(this)?.metadata().into())),
    Method::new("IncMajor", &[], |this, _, _| increment(version(this)?, 0, 1)),
    Method::new("IncMinor", &[], |this, _, _| increment(version(this)?, 1, 1)),
    // The release that follows a pre-release has the same numbers.
    Method::new("IncPatch", &[], |this, _, _| {
        increment(version(this)?, 2, version(this)?.prerelease().is_empty().into())
    }),
    Method::new("SetPrerelease", &[Text], |this, args, _| {
        let old = version(this)?;
        derive(old, numbers(old), &args.str(0).to_text(), old.metadata())
    }),
    Method::new("SetMetadata", &[Text], |this, args, _| {
        let old = version(this)?;
        derive(old, numbers(old), old.prerelease(), &args.str(0).to_text())
    }),
];

impl Object for VersionValue {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    /// A version holds its original text and a copy of the pre-release and build labels in it.
    fn weight(&self) -> usize {
        2 * self.version.original().len()
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let version = &self.version;
        let labels = [
            ("pre", version.prerelease()),
            ("metadata", version.metadata()),
            ("original", version.original()),
        ];
        let numbers =
            ["major", "minor", "patch"].into_iter().zip(numbers(version).map(Value::Uint64));
        numbers.chain(labels.map(|(name, text)| (name, text.into()))).collect()
    }

    fn methods(&self) -> &'static [Method] {
        if self.type_name == POINTER { METHODS } else { &METHODS[POINTER_ONLY..] }
    }

    fn string(&self) -> Option<Str> {
        Some(self.version.to_string().into())
    }

    fn marshal(&self) -> Option<Value> {
        self.string().map(Value::Str)
    }
}

fn parse(text: &str) -> Result<Version> {
    Version::parse(text).map_err(Error::new)
}

fn version(value: &Value) -> Result<&Version> {
    value
        .downcast::<VersionValue>()
        .map(|value| &value.version)
        .ok_or_else(|| "expected a version".into())
}

fn numbers(version: &Version) -> [u64; 3] {
    [version.major(), version.minor(), version.patch()]
}

fn increment(old: &Version, position: usize, by: u64) -> Result<Value> {
    let mut numbers = numbers(old);
    numbers[position] =
        numbers[position].checked_add(by).ok_or("the version number is too large")?;
    numbers[position + 1..].fill(0);
    derive(old, numbers, "", "")
}

fn derive(
    old: &Version,
    [major, minor, patch]: [u64; 3],
    prerelease: &str,
    metadata: &str,
) -> Result<Value> {
    let marked = |mark: &str, label: &str| {
        if label.is_empty() { String::new() } else { format!("{mark}{label}") }
    };
    let prefix = if old.original().starts_with('v') { "v" } else { "" };
    let version = parse(&format!(
        "{prefix}{major}.{minor}.{patch}{}{}",
        marked("-", prerelease),
        marked("+", metadata)
    ))?;
    if version.prerelease() != prerelease {
        return Err(format!("{prerelease:?} is not a pre-release").into());
    }
    Ok(Value::object(VersionValue { version, type_name: "semver.Version" }))
}
