//! The comparison itself must be able to fail.

use crate::unstable::agree;

#[test]
fn only_what_varies_between_helms_runs_may_differ() {
    let runs =
        ["kind: A\nsecret: \"abcd\" # x\n", "kind: A\nsecret: \"axyz\" # x\n"].map(String::from);
    assert_eq!(agree(&runs, "kind: A\nsecret: \"0000\" # x\n"), Ok(()));
    for wrong in [
        "kind: B\nsecret: \"0000\" # x\n",
        "kind: A\nsecres: \"0000\" # x\n",
        "kind: A\nsecret: '0000' # x\n",
        "kind: A\nsecret: \"0000\" # y\n",
        "kind: A\nsecret: \"00000\" # x\n",
        "kind: A\nsecret: \"0000\" # x",
        "kind: A\nsecret: \"0000\" # x\n\n",
    ] {
        assert!(agree(&runs, wrong).is_err(), "{wrong}");
    }
}

#[test]
fn a_certificate_that_is_the_same_in_every_run_must_match() {
    let pem = |body| format!("a: |\n  -----BEGIN X-----\n  AAAA\n  {body}\n  -----END X-----\n");
    assert!(agree(&[pem("BBBB"), pem("BBBB")], &pem("CCCC")).is_err());
    assert_eq!(agree(&[pem("BBBB"), pem("DDDD")], &pem("CCCC")), Ok(()));
}
