//! The signatures of the modules `engine` and `funcs`, so that other crates can compile before those land.
//! Whoever lands one of them deletes its block here, and changes its `use` line in lib.rs to a `mod` line.

pub(crate) mod engine {
    use gotemplate::{Map, Meter, Str};

    use crate::{Asked, Error, Host, Memo, Metadata, Request};

    /// The stack that a render needs.
    pub const STACK_BYTES: usize = 64 << 20;

    pub(crate) struct Template(String, Str);

    impl Template {
        pub(crate) fn new(name: String, text: Str) -> Self {
            Self(name, text)
        }
        pub(crate) fn name(&self) -> &str {
            &self.0
        }
        pub(crate) fn text(&self) -> &Str {
            &self.1
        }
        pub(crate) fn weight(&self) -> usize {
            0
        }
    }

    pub(crate) struct Node<'a> {
        pub metadata: &'a Metadata,
        pub templates: &'a [Template],
        pub files: &'a [(Str, Str)],
        pub children: Vec<Node<'a>>,
    }

    pub(crate) struct Output {
        pub files: Vec<(String, Vec<u8>)>,
        pub asked: Asked,
        pub memo: Memo,
    }

    pub(crate) fn run(
        _: &Node<'_>,
        _: Map,
        _: &Request<'_>,
        _: &dyn Host,
        _: &Meter,
    ) -> Result<Output, Error> {
        Err(Error::Template("the template engine has not landed yet".into()))
    }
}

pub(crate) mod funcs {
    /// What each random, key, certificate or clock call gave.
    #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
    pub struct Memo {}

    impl Memo {
        /// Whether the chart made no such call.
        pub fn is_empty(&self) -> bool {
            true
        }
    }
}
