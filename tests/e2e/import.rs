//! `hrr import` of files, which needs no cluster.

use std::process::Command;

use crate::support::*;

fn import(input: &str, args: &[&str]) -> Ran {
    import_with(input, |command| command.args(args))
}

fn import_with(input: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("input.yaml"), input).unwrap();
    Ran::of(adjust(Command::new(HRR).args(["import", "-f"]).arg(folder.path())))
}

fn application(name: &str, source: Value) -> Value {
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name},
        "spec": {"destination": {"namespace": "team-a"}, "source": source}})
}

#[test]
fn one_bad_input_fails_the_command_but_not_the_others() {
    let good = application(
        "good",
        json!({"repoURL": "r.example.com", "chart": "a", "helm": {"valuesObject": {"on": "yes"}}}),
    );
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"password": "hunter2"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [application("bad", json!({})), secret, good]});
    let ran = import(&format!("{list:#}"), &[]);
    assert_eq!(ran.code, Some(1));
    assert_mentions(&ran.stderr, &["Application bad: spec.source.repoURL is missing"]);
    assert!(!ran.stdout.contains("hunter2") && !ran.stderr.contains("hunter2"));
    let printed = hrr_render::parse_objects(&ran.stdout).unwrap();
    assert_eq!(
        printed.iter().map(|one| &one["spec"]["valuesObject"]).collect::<Vec<_>>(),
        [&json!({"on": "yes"})]
    );
}

#[test]
fn inspecting_a_chart_tells_whether_it_needs_an_account() {
    let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: syncer}\n\
        rules: [{apiGroups: [''], resources: [endpoints], verbs: ['{{ .Values.verb }}']}]";
    let repository = Repository::start().must();
    repository.add(&Chart::new("shop", "1.0.0").template("role.yaml", role)).must();
    let notes = |verb: &str| {
        let helm = json!({"parameters": [{"name": "verb", "value": verb}]});
        let input =
            application("web", json!({"repoURL": repository.url(), "chart": "shop", "helm": helm}));
        let ran = import(&input.to_string(), &["--inspect", "--allow-source-net", "127.0.0.0/8"]);
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
        ran.stderr
    };
    assert_mentions(
        &notes("create"),
        &["needs a ServiceAccount", "Role syncer grants create on endpoints"],
    );
    assert!(!notes("get").contains("ServiceAccount"));
}

#[test]
fn notes_cannot_steer_the_terminal_and_need_no_reader() {
    let source = json!({"repoURL": "r.example.com", "chart": "a", "odd\x1b[2J": "field"});
    let input = application("web", source).to_string();
    let ran = import(&input, &[]);
    assert_mentions(&ran.stderr, &["spec.source.odd [2J is not carried over"]);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(import_with(&input, |command| command.stderr(writer)).ok(), ran.ok());
}
