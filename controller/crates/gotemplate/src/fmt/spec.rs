//! The verb, flags, width and precision under which one operand is printed.

/// How to print one operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Spec {
    pub verb: char,
    pub plus: bool,
    pub minus: bool,
    pub sharp: bool,
    pub space: bool,
    pub zero: bool,
    /// `%+v`.
    pub field_names: bool,
    /// `%#v`.
    pub go_syntax: bool,
    /// Whether `String` methods are skipped, as they are in the report of a bad verb and under a hidden field.
    pub raw: bool,
    pub width: usize,
    pub precision: Option<usize>,
}

impl Spec {
    /// `%v`.
    pub const PLAIN: Self = Self {
        verb: 'v',
        plus: false,
        minus: false,
        sharp: false,
        space: false,
        zero: false,
        field_names: false,
        go_syntax: false,
        raw: false,
        width: 0,
        precision: None,
    };
}
