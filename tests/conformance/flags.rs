//! Every flag of `hrr template`, and values files as people save them, on a small chart of our own.

use std::process::{Command, Stdio};

use anyhow::Result;
use tempfile::TempDir;

use crate::compare::{Agreement, Case, Report};
use crate::{CHART_YAML, write_files};

const SHOW_ALL: &str = r#"kind: ConfigMap
data:
  values: {{ printf "%#v" .Values | b64enc }} # {{ toJson .Values }}
  release: {{ toJson .Release }}
  cluster: {{ .Capabilities.KubeVersion }} {{ toJson .Capabilities.KubeVersion }} {{ toJson .Capabilities.APIVersions }}
  files: {{ range $name, $_ := .Files }} {{ $name }}{{ end }}
---
kind: Secret

"#;

fn chart() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let hook = |event| {
        format!(
            "kind: Pod\nmetadata:\n  name: {event}\n  annotations:\n    helm.sh/hook: {event}\n"
        )
    };
    let files = [
        ("chart/Chart.yaml", CHART_YAML),
        ("chart/.helmignore", "*.bak\n/notes/\n[a-c]?.txt\n"),
        ("chart/old.bak", ""),
        ("chart/notes/a", ""),
        ("chart/more/notes/b1.txt", ""),
        ("chart/more/notes/d1.txt", ""),
        ("chart/values.yaml", "map: {kept: 1, gone: 2}\nport: 80\n"),
        ("chart/values.schema.json", r#"{"properties": {"port": {"type": "integer"}}}"#),
        (
            "chart/crds/two.yaml",
            "kind: CustomResourceDefinition\n---\nkind: CustomResourceDefinition\n",
        ),
        ("chart/templates/all.yaml", SHOW_ALL),
        ("chart/templates/.hidden", "{{ fail \"ignored\" }}"),
        ("chart/templates/hooks/install.yaml", &hook("pre-install")),
        ("chart/templates/hooks/test.yaml", &hook("test")),
        ("chart/charts/sub/Chart.yaml", "name: sub\nversion: 1.0.0\n"),
        ("chart/charts/sub/templates/service.yaml", "kind: Service\n"),
        ("empty/Chart.yaml", CHART_YAML),
        ("list.yaml", "list: [a, {b: 1}, null]\ntext: x\nnothing: null\n"),
        ("windows.yaml", "\u{feff}# saved on Windows\r\nport: 8080\r\nscript: |\r\n  a\r\n  b"),
        ("comments.yaml", "# nothing yet\n"),
        ("blank.yaml", ""),
        ("several.yaml", "---\nmap: {a: 1}\n--- # more\n---\nmap: {b: 2}\n...\n"),
        ("anchors.yaml", "base: &base {名前: значение}\nmap:\n  <<: *base\n  gone: ~\n"),
        ("tab.yaml", "map:\n\ta: 1\n"),
        ("inline.yaml", "--- {a: 1}\n"),
        ("sequence.yaml", "- a\n"),
    ];
    write_files(folder.path(), &files)?;
    write_files(folder.path(), &[("binary", b"\xff\x00\n")])?;
    Ok(folder)
}

/// Compares each command line, given as what follows `template` with its words split at spaces.
fn assert_all(lines: &[&str], expected: Agreement) -> Result<()> {
    let folder = chart()?;
    let case = |line: &&str| Case {
        name: line.to_string(),
        args: line.split(' ').map(|word| word.replace('␣', " ")).collect(),
        folder: folder.path().into(),
    };
    for case in lines.iter().map(case) {
        assert_eq!(
            Report::of(std::slice::from_ref(&case)).verdict()?.agreements,
            [expected],
            "{}",
            case.name
        );
    }
    Ok(())
}

#[test]
fn flags_select_and_describe_as_in_helm() -> Result<()> {
    let lines = [
        "./chart",
        "r ./empty",
        "a.b-c ./chart -n first --namespace team --is-upgrade",
        "r ./chart --include-crds --skip-tests",
        "r ./chart --no-hooks",
        "r ./chart --kube-version 1.30.11+IKS -a a.example/v1,b.example/v1/Thing --api-versions v1",
        r#"r ./chart -a "a,b",,"c""d" -f "list.yaml",list.yaml --values="#,
        "r ./chart -a \n\"a\r\nb\",c\nd -a e\r",
        "-nteam -f=list.yaml -a -- -a= -- r ./chart",
        "r ./chart --kube-version v1.29 --api-versions=",
        "r ./chart -s templates/hooks/* --show-only templates/all.yaml -s charts/sub/templates/service.yaml",
        "r ./chart --include-crds -s crds/two.yaml",
        "r ./chart --set port=http --skip-schema-validation",
    ];
    assert_all(&lines, Agreement::SameBytes)
}

#[test]
fn flags_may_stand_anywhere() -> Result<()> {
    let flags = ["-f list.yaml", "--set -a=1", "-n team", "--include-crds", "--no-hooks=true"];
    let lines = flags.map(|flag| {
        ["% r ./chart", "r % ./chart", "r ./chart %", "% ./chart", "./chart %"]
            .map(|line| line.replace('%', flag))
    });
    let lines: Vec<_> = lines.iter().flatten().map(String::as_str).collect();
    assert_all(&lines, Agreement::SameBytes)
}

#[test]
fn switches_take_the_booleans_of_go() -> Result<()> {
    let lines = [
        "r ./chart --include-crds=true --skip-tests=1 --is-upgrade=T --no-hooks=False",
        "r ./chart --include-crds=false --skip-tests=0 --is-upgrade=F --no-hooks=TRUE",
        "r ./chart --include-crds --include-crds=f --is-upgrade=FALSE --is-upgrade --skip-tests=t",
        "r ./chart --set port=http --skip-schema-validation=True",
        "--include-crds false ./chart",
    ];
    assert_all(&lines, Agreement::SameBytes)
}

#[test]
fn values_are_set_as_in_helm() -> Result<()> {
    let lines = [
        r"r ./chart --set a=1,b=-2,c=007,d=0,e=1.5,f=TRUE,g=null,h=,i=+3,j=99999999999999999999,k=a=b,l=",
        r"r ./chart --set a\.b.c=x\,y,map.gone=null,list={1,b,},empty={},=lost,",
        r"r ./chart --set a[2]=x,b[0][1].c=1,b[0][1].d={x},c[0]= --set d[0].e=",
        r"r ./chart -f list.yaml --set list[0].x=1,list[1].c=2,list[2][0]=3,list[1].b=",
        r"r ./chart --set-string a=1,b={true,null} --set a=2 --set-file c=list.yaml,d[1]=binary",
        r#"r ./chart --set b=1 --set-json a={"x":[1,2.5,"é"]}␣,b=2,c=,d[1]=null --set-json {"a":{"y":1e6}}"#,
        "r ./chart -f windows.yaml,comments.yaml --values blank.yaml",
        "r ./chart -f several.yaml -f anchors.yaml",
        "r ./chart --set -a=1 --set-string --b=2 --set-json -c=3 --set-file -d=list.yaml -a -x/v1",
        r"r ./chart --set-literal a={1,b=\2}\ --set a=1 --set-literal b\.c,d=null --set-literal=",
        "r ./chart --set -a= --include-crds -a= --set-string -f= -n=",
        "r ./chart --set-literal a[1].b= --set-literal -c=1,d=2",
    ];
    assert_all(&lines, Agreement::SameBytes)
}

#[test]
fn what_helm_refuses_ends_with_status_one() -> Result<()> {
    let lines = [
        "Upper ./chart",
        "r ./absent",
        "r ./list.yaml",
        "r ./chart --no-such-flag",
        "--include-crds",
        "r ./chart extra",
        "r ./chart --include-crds=yes",
        "r ./chart --include-crds true",
        "r ./chart --set port=http --skip-schema-validation=false",
        "r ./chart --set-literal a",
        "r ./chart --kube-version 1",
        "r ./chart --no-hooks -s templates/hooks/test.yaml",
        "r ./chart -f absent.yaml",
        "r ./chart -f list.yaml,",
        r#"r ./chart -a a"b"#,
        r#"r ./chart -a "a"b"#,
        "r ./chart -a \n",
        "r ./chart -f=",
        "r ./chart -n",
        "r ./chart -é",
        "r ./chart ---set=a=1",
        "r -- ./chart --no-hooks",
        "r ./chart -f tab.yaml",
        "r ./chart -f inline.yaml",
        "r ./chart -f sequence.yaml",
        "r ./chart --set port=http",
        "r ./chart --set sub=1",
        "r ./chart --set a=1,b",
        "r ./chart --set a={1",
        "r ./chart --set a[-1]=1",
        "r ./chart --set a[65537]=1",
        "r ./chart -f list.yaml --set text.a=1",
        "r ./chart -f list.yaml --set nothing[0]=1",
        "r ./chart --set-json a={",
        "r ./chart --set-file a=absent",
    ];
    assert_all(&lines, Agreement::BothFail)
}

#[test]
fn a_reader_that_leaves_early_is_no_error() -> Result<()> {
    let folder = chart()?;
    write_files(folder.path(), &[("empty/templates/long.yaml", "# {{ repeat 1000000 \"x\" }}")])?;
    let mut command = Command::new(env!("CARGO_BIN_EXE_hrr"));
    command
        .args(["template", "r", "empty"])
        .current_dir(&folder)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn()?;
    drop(child.stdout.take());
    let output = child.wait_with_output()?;
    assert_eq!((output.status.code(), String::from_utf8(output.stderr)?), (Some(0), String::new()));
    Ok(())
}
